// Attention of some rows over cells that they all see, a chunk of cells at a time.
//
// Tiles of rows score a chunk's keys, update a running softmax, and add up its values. A few rows
// read half floats where they lie. Otherwise the chunk is first widened to floats, once.
#pragma once

#include "../isa.h"
#include "vectors.h"

namespace kernels::ISA {

constexpr int TILE_CELLS = 4;    // of scores
constexpr int TILE_VECTORS = 4;  // of a row's output
constexpr int CHUNK_VECTORS = CHUNK_CELLS / LANES;
constexpr int MOST_ROWS_IN_PLACE = 4 * TILE_ROWS;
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

// One head's keys or values in one chunk.
struct ChunkHead {
    const char* cells[CHUNK_CELLS];  // past `count`, the last one again
    const char* later[CHUNK_CELLS];  // as many bytes of the next chunk, to prefetch meanwhile
    int count, size;
};

// A cell's heads are neighbours in memory. The prefetches go in that order, whichever head's turn
// it is, since memory serves whole rows faster.
INLINE void locate(const GroupAttention& group, const CellArray& array, int first, int head,
                   ChunkHead& chunk) {
    const char* base = array.data + group.first_head * array.head_stride;
    const int last = group.cell_count - 1;
    chunk.count = least(group.cell_count - first, CHUNK_CELLS);
    chunk.size = array.head_size;
    int later_cell = first + CHUNK_CELLS + head * CHUNK_CELLS / group.heads;
    int later_head = head * CHUNK_CELLS % group.heads;
    for (int c = 0; c < CHUNK_CELLS; c++) {
        const auto address = [&](int cell, int of_head) {
            return base + group.cells[least(cell, last)] * array.cell_stride +
                   of_head * array.head_stride;
        };
        chunk.cells[c] = address(first + c, head);
        chunk.later[c] = address(later_cell, later_head);
        if (++later_head == group.heads) later_head = 0, later_cell++;
    }
}

// The two sources of a tile's vectors.
struct InPlace {
    const ChunkHead& chunk;

    INLINE Floats vector(int cell, int index) const {
        return load_halves(chunk.cells[cell] + 2 * index);
    }
    INLINE void prefetch(int cell, int index) const {
        __builtin_prefetch(chunk.later[cell] + 2 * index, 0, 2);
    }
};

struct Widened {
    const float* floats;
    int size;

    INLINE Floats vector(int cell, int index) const {
        return load<Floats>(floats + cell * size + index);
    }
    INLINE void prefetch(int, int) const {}
};

inline Widened widen(const ChunkHead& chunk, CellType type, float* floats) {
    const int size = chunk.size, whole_tiles = (chunk.count + TILE_CELLS - 1) & -TILE_CELLS;
    for (int c = 0; c < whole_tiles; c++) {
        float* target = floats + c * size;
        const char *cell = chunk.cells[c], *later = chunk.later[c];
        if (type == CellType::F16) {
            for (int i = 0; i < size; i += LANES) {
                __builtin_prefetch(later + 2 * i, 0, 2);
                store(target + i, load_halves(cell + 2 * i));
            }
            continue;
        }
        for (int first = 0; first < size; first += Q8_0_VALUES) {
            const int block = first / Q8_0_VALUES * Q8_0_BYTES;
            const float scale = load_half(cell + block);
            __builtin_prefetch(later + block + Q8_0_BYTES - 1, 0, 2);
            UNROLL for (int i = 0; i < Q8_0_VALUES; i += LANES) {
                store(target + first + i, to_floats(load_bytes(cell + block + 2 + i)) * scale);
            }
        }
    }
    return {floats, size};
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

// `count` is at most ROWS.
template <int ROWS, class Source>
void score_tile(QueryRow* const* rows, int count, Source keys, int cells, int size, float* scores) {
    if constexpr (ROWS > 1) {
        if (count < ROWS) return score_tile<ROWS - 1>(rows, count, keys, cells, size, scores);
    }
    const float* queries[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) queries[r] = rows[r]->query;
    for (int first = 0; first < cells; first += TILE_CELLS) {
        Floats dots[ROWS][TILE_CELLS] = {};
        for (int i = 0; i < size; i += LANES) {
            Floats query[ROWS];
            UNROLL for (int r = 0; r < ROWS; r++) query[r] = load<Floats>(queries[r] + i);
            UNROLL for (int c = 0; c < TILE_CELLS; c++) {
                keys.prefetch(first + c, i);
                const Floats key = keys.vector(first + c, i);
                UNROLL for (int r = 0; r < ROWS; r++) dots[r][c] = fma(key, query[r], dots[r][c]);
            }
        }
        UNROLL for (int r = 0; r < ROWS; r++) {
            float* target = scores + r * CHUNK_CELLS + first;
            store_sums(target, dots[r][0], dots[r][1], dots[r][2], dots[r][3]);
        }
    }
}

template <int ROWS, int VECTORS, class Source>
INLINE void add_vectors(QueryRow* const* rows, const float* weights, Source values, int cells,
                        int first) {
    Floats sums[ROWS][VECTORS];
    UNROLL for (int r = 0; r < ROWS; r++) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            sums[r][v] = load<Floats>(rows[r]->output + first + v * LANES);
        }
    }
    for (int c = 0; c < cells; c++) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            if (v * LANES % 32 == 0) values.prefetch(c, first + v * LANES);
            const Floats value = values.vector(c, first + v * LANES);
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

template <int ROWS, class Source>
void add_tile(QueryRow* const* rows, int count, Source values, int cells, int size,
              const float* weights) {
    if constexpr (ROWS > 1) {
        if (count < ROWS) return add_tile<ROWS - 1>(rows, count, values, cells, size, weights);
    }
    int first = 0;
    for (; first + TILE_VECTORS * LANES <= size; first += TILE_VECTORS * LANES) {
        add_vectors<ROWS, TILE_VECTORS>(rows, weights, values, cells, first);
    }
    for (; first < size; first += LANES) add_vectors<ROWS, 1>(rows, weights, values, cells, first);
}

// Calls `work` with the source that suits so many rows, for the first row of each tile.
template <class Work>
INLINE void for_tiles(const ChunkHead& chunk, CellType type, int rows, Work work) {
    if (type == CellType::F16 && rows <= MOST_ROWS_IN_PLACE) {
        for (int r = 0; r < rows; r += TILE_ROWS) work(InPlace{chunk}, r);
        return;
    }
    alignas(64) float floats[CHUNK_CELLS * MAX_HEAD_SIZE];
    const Widened widened = widen(chunk, type, floats);
    for (int r = 0; r < rows; r += TILE_ROWS) work(widened, r);
}

inline void attend(const GroupAttention& group) {
    const int count = group.rows_per_head;
    ChunkHead chunk;
    for (int first = 0; first < group.cell_count; first += CHUNK_CELLS) {
        for (int head = 0; head < group.heads; head++) {
            QueryRow* const* rows = group.rows + head * count;
            const auto weights = [&](int row) { return group.weights + row * CHUNK_CELLS; };
            locate(group, group.keys, first, head, chunk);
            for_tiles(chunk, group.keys.type, count, [&](auto keys, int r) {
                score_tile<TILE_ROWS>(rows + r, count - r, keys, chunk.count, chunk.size,
                                      weights(r));
            });
            for (int r = 0; r < count; r++) {
                update_softmax(*rows[r], weights(r), chunk.count, group.values.head_size);
            }
            locate(group, group.values, first, head, chunk);
            for_tiles(chunk, group.values.type, count, [&](auto values, int r) {
                add_tile<TILE_ROWS>(rows + r, count - r, values, chunk.count, chunk.size,
                                    weights(r));
            });
        }
    }
}

}  // namespace kernels::ISA
