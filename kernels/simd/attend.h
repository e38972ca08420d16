// Attention of some rows over cells that they all see, a chunk of cells at a time.
//
// A chunk's keys, and then its values, are widened to floats once, into the first-level cache.
// Tiles of rows work from there, and keep a running softmax.
#pragma once

#include "../isa.h"
#include "vectors.h"

namespace kernels::ISA {

constexpr int TILE_CELLS = 4;    // of scores
constexpr int TILE_VECTORS = 4;  // of a row's output
constexpr int CHUNK_VECTORS = CHUNK_CELLS / LANES;
constexpr int Q8_0_VALUES = 32, Q8_0_BYTES = 34;

// 2 to the power of x, for x <= 0. A NaN stays one. Tiny results are 0, since denormals are slow.
INLINE Floats exp2(Floats x) {
    constexpr float ROUNDER = 12582912 + 127;  // adding it leaves round(x) + 127 in the low bits
    const Floats shifted = x + ROUNDER, fraction = x - (shifted - ROUNDER);
    Floats power = broadcast(1.5353362e-4F);
    power = fma(power, fraction, broadcast(1.3398874e-3F));
    power = fma(power, fraction, broadcast(9.6184374e-3F));
    power = fma(power, fraction, broadcast(5.5503325e-2F));
    power = fma(power, fraction, broadcast(2.4022648e-1F));
    power = fma(power, fraction, broadcast(6.9314720e-1F));
    power = fma(power, fraction, broadcast(1));
    power *= Floats(Words(shifted) << 23);
    return Floats(Ints(power) & ~Ints(x < broadcast(-64)));
}

struct Chunk {
    const int32_t* cells;
    int count;
    int following;  // cells of the next chunk
};

// Converts one head of the chunk's cells, and prefetches the same head of the next chunk.
inline void widen(const CellArray& array, int head, const Chunk& chunk, float* target) {
    const char* base = array.data + head * array.head_stride;
    const int size = array.head_size;
    const bool is_f16 = array.type == CellType::F16;
    const int bytes = is_f16 ? 2 * size : size / Q8_0_VALUES * Q8_0_BYTES;
    for (int c = 0; c < chunk.count; c++, target += size) {
        if (c < chunk.following) {
            const char* later = base + chunk.cells[CHUNK_CELLS + c] * array.cell_stride;
            for (int at = 0; at < bytes; at += 64) __builtin_prefetch(later + at, 0, 2);
        }
        const char* cell = base + chunk.cells[c] * array.cell_stride;
        if (is_f16) {
            for (int i = 0; i < size; i += LANES) store(target + i, load_halves(cell + 2 * i));
            continue;
        }
        for (int first = 0; first < size; first += Q8_0_VALUES, cell += Q8_0_BYTES) {
            const float scale = load_half(cell);
            UNROLL for (int i = 0; i < Q8_0_VALUES; i += LANES) {
                store(target + first + i, to_floats(load_bytes(cell + 2 + i)) * scale);
            }
        }
    }
}

// Turns a row's scores into weights, and rescales what it has so far if one is the highest yet.
INLINE void update_softmax(QueryRow& row, float* weights, int cells, int value_size) {
    for (int c = cells; c < CHUNK_CELLS; c++) weights[c] = -__builtin_inff();
    Floats scores[CHUNK_VECTORS], tops = broadcast(row.top_score);
    UNROLL for (int i = 0; i < CHUNK_VECTORS; i++) {
        scores[i] = load<Floats>(weights + i * LANES);
        tops = max(tops, scores[i]);
    }
    Floats sums = load<Floats>(row.weight_sums);
    if (const float top = max_lane(tops); top > row.top_score) {
        const Floats kept = exp2(broadcast(row.top_score - top));
        for (int i = 0; i < value_size; i += LANES) {
            store(row.output + i, load<Floats>(row.output + i) * kept);
        }
        sums *= kept;
        row.top_score = top;
    }
    UNROLL for (int i = 0; i < CHUNK_VECTORS; i++) {
        const Floats powers = exp2(scores[i] - row.top_score);
        store(weights + i * LANES, powers);
        sums += powers;
    }
    store(row.weight_sums, sums);
}

// `count` is at most ROWS. Keys are read up to a whole tile past `cells`.
template <int ROWS>
void score_rows(QueryRow* const* rows, int count, const float* keys, int cells, int size,
                float* scores) {
    if constexpr (ROWS > 1) {
        if (count < ROWS) return score_rows<ROWS - 1>(rows, count, keys, cells, size, scores);
    }
    const float* queries[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) queries[r] = rows[r]->query;
    for (int first = 0; first < cells; first += TILE_CELLS, keys += TILE_CELLS * size) {
        Floats dots[ROWS][TILE_CELLS] = {};
        for (int i = 0; i < size; i += LANES) {
            UNROLL for (int c = 0; c < TILE_CELLS; c++) {
                const Floats key = load<Floats>(keys + c * size + i);
                UNROLL for (int r = 0; r < ROWS; r++) {
                    dots[r][c] = fma(key, load<Floats>(queries[r] + i), dots[r][c]);
                }
            }
        }
        UNROLL for (int r = 0; r < ROWS; r++) {
            float* target = scores + r * CHUNK_CELLS + first;
            store_sums(target, dots[r][0], dots[r][1], dots[r][2], dots[r][3]);
        }
    }
}

template <int ROWS, int VECTORS>
INLINE void add_value_tile(QueryRow* const* rows, const float* weights, const float* values,
                           int cells, int size, int first) {
    Floats sums[ROWS][VECTORS];
    UNROLL for (int r = 0; r < ROWS; r++) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            sums[r][v] = load<Floats>(rows[r]->output + first + v * LANES);
        }
    }
    for (int c = 0; c < cells; c++) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const Floats value = load<Floats>(values + c * size + first + v * LANES);
            UNROLL for (int r = 0; r < ROWS; r++) {
                sums[r][v] = fma(value, broadcast(weights[r * CHUNK_CELLS + c]), sums[r][v]);
            }
        }
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
        float* output = rows[r]->output + first;
        UNROLL for (int v = 0; v < VECTORS; v++) store(output + v * LANES, sums[r][v]);
    }
}

template <int ROWS>
void add_values(QueryRow* const* rows, int count, const float* weights, const float* values,
                int cells, int size) {
    if constexpr (ROWS > 1) {
        if (count < ROWS) return add_values<ROWS - 1>(rows, count, weights, values, cells, size);
    }
    int first = 0;
    for (; first + TILE_VECTORS * LANES <= size; first += TILE_VECTORS * LANES) {
        add_value_tile<ROWS, TILE_VECTORS>(rows, weights, values, cells, size, first);
    }
    for (; first < size; first += LANES) {
        add_value_tile<ROWS, 1>(rows, weights, values, cells, size, first);
    }
}

inline void attend(const GroupAttention& group) {
    alignas(64) float widened[CHUNK_CELLS * MAX_HEAD_SIZE];
    const int key_size = group.keys.head_size, value_size = group.values.head_size;
    const int count = group.rows_per_head;
    for (int first = 0; first < group.cell_count; first += CHUNK_CELLS) {
        const int left = group.cell_count - first, cells = least(left, CHUNK_CELLS);
        const Chunk chunk = {group.cells + first, cells, left - cells};
        for (int head = 0; head < group.heads; head++) {
            QueryRow* const* rows = group.rows + head * count;
            widen(group.keys, group.first_head + head, chunk, widened);
            if (const int spare = -cells & (TILE_CELLS - 1)) {
                std::memset(widened + cells * key_size, 0, sizeof(float) * spare * key_size);
            }
            for (int r = 0; r < count; r += TILE_ROWS) {
                float* scores = group.weights + r * CHUNK_CELLS;
                score_rows<TILE_ROWS>(rows + r, count - r, widened, cells, key_size, scores);
            }
            for (int r = 0; r < count; r++) {
                update_softmax(*rows[r], group.weights + r * CHUNK_CELLS, cells, value_size);
            }
            widen(group.values, group.first_head + head, chunk, widened);
            for (int r = 0; r < count; r += TILE_ROWS) {
                const float* weights = group.weights + r * CHUNK_CELLS;
                add_values<TILE_ROWS>(rows + r, count - r, weights, widened, cells, value_size);
            }
        }
    }
}

}  // namespace kernels::ISA
