// Multiplies one panel of weights by tiles of tokens. formats.h has the layout.
#pragma once

#include "../isa.h"
#include "vectors.h"

namespace kernels::ISA {

constexpr int PANEL_VECTORS = 2;
constexpr int PANEL_ROWS = PANEL_VECTORS * LANES;
constexpr int WORD_BYTES = 4 * PANEL_ROWS;  // of one word of all rows
constexpr int PREFETCH_BYTES = 8192;
#ifdef HAS_VNNI
constexpr bool WIDE_SUMS = true;
#else
constexpr bool WIDE_SUMS = false;  // byte products are summed in 16 bits, so only a few at a time
#endif

#define FOR_TILE \
    UNROLL for (int t = 0; t < TOKENS; t++) UNROLL for (int v = 0; v < PANEL_VECTORS; v++)

// The words of one vector's rows.
struct RowWords {
    const uint32_t* first;
    INLINE Words operator[](int index) const { return load<Words>(first + index * PANEL_ROWS); }
    INLINE RowWords from(int index) const { return {first + index * PANEL_ROWS}; }
};

// One of the four words of six-bit bytes that three words hold.
INLINE Words sixes(RowWords words, int index) {
    if (index < 3) return words[index] & each_byte(63);
    return (words[0] >> 6 & each_byte(3)) | (words[1] >> 4 & each_byte(12)) |
           (words[2] >> 2 & each_byte(48));
}

// A scale in the form that `add_scaled` takes.
INLINE Ints as_scale(Ints scale) {
    return WIDE_SUMS ? scale : Ints((Words(scale) & 0xFFFF) | Words(scale) << 16);
}

INLINE Ints add_scaled(Ints total, Ints sums, Ints scale) {
    return WIDE_SUMS ? total + sums * scale : add_short_products(total, sums, scale);
}

// A K block's weight is d * scale * value - d_offset * offset, with one scale and offset a group.
template <int GROUPS>
struct BlockScales {
    Ints scales[GROUPS];
    Ints offset_pairs[GROUPS / 2];
    Floats d, d_offset;
};

struct WithMins {
    static constexpr int GROUPS = 8, HEADER_WORDS = 4;

    static INLINE void read_scales(RowWords header, BlockScales<GROUPS>& block) {
        block.d = low_halves(Ints(header[0]));
        block.d_offset = low_halves(Ints(header[0] >> 16));
        UNROLL for (int i = 0; i < 8; i++) {
            block.scales[i] = as_scale(Ints(sixes(header.from(1), i / 4) >> i % 4 * 8 & 63));
        }
        UNROLL for (int i = 0; i < 4; i++) {
            block.offset_pairs[i] = Ints(sixes(header.from(1), 2 + i / 2) >> i % 2 * 8 & 0x3F003F);
        }
    }

    static INLINE const int16_t* group_sums(const InputK& input) { return input.sums_of_32; }
};

// STRIP_WORDS hold a strip of 32 columns. SHORT_RUN quads of products always fit in 16 bits.
struct Q4K : WithMins {
    static constexpr int STRIP_WORDS = 4, SHORT_RUN = 8;

    static INLINE Words quad(RowWords strip, int index) {
        return strip[index / 2] >> index % 2 * 4 & each_byte(15);
    }
};

struct Q5K : WithMins {
    static constexpr int STRIP_WORDS = 5, SHORT_RUN = 4;

    static INLINE Words quad(RowWords strip, int index) {
        const Words fifth = index < 4 ? strip[4] << (4 - index) : strip[4] >> (index - 4);
        return Q4K::quad(strip, index) | (fifth & each_byte(16));
    }
};

struct Q6K {
    static constexpr int GROUPS = 16, HEADER_WORDS = 5, STRIP_WORDS = 6, SHORT_RUN = 2;

    static INLINE void read_scales(RowWords header, BlockScales<GROUPS>& block) {
        block.d = low_halves(Ints(header[0]));
        block.d_offset = block.d * 32;
        UNROLL for (int i = 0; i < 8; i++) {
            const Ints pair = Ints(Shorts(header[1 + i / 2] << (i % 2 ? 0 : 8)) >> 8);
            block.offset_pairs[i] = pair;
            block.scales[2 * i] = as_scale(Ints(Words(pair) << 16) >> 16);
            block.scales[2 * i + 1] = as_scale(pair >> 16);
        }
    }

    static INLINE const int16_t* group_sums(const InputK& input) { return input.sums_of_16; }

    static INLINE Words quad(RowWords strip, int index) {
        return sixes(strip.from(index / 4 * 3), index % 4);
    }
};

struct Q8 {};

// Stops the compiler from regrouping a chain of sums, which would need more registers than exist.
INLINE Ints kept_in_order(Ints sums) {
    asm("" : "+v"(sums));
    return sums;
}

// Fetches weights ahead of their use, evenly over the work, so that memory and multipliers overlap.
class Prefetcher {
  public:
    Prefetcher(const void* start, int tiles)
        : next_(reinterpret_cast<uintptr_t>(start)), step_((64 + tiles - 1) / tiles) {}

    // Fetches one part of so many words. All at once, they would stall the multipliers.
    INLINE void advance(int words, int part, int parts = 8) {
        const int lines = words * WORD_BYTES / 64;
        UNROLL for (int i = lines * part / parts; i < lines * (part + 1) / parts; i++) {
            __builtin_prefetch(reinterpret_cast<const void*>(next_));
            next_ += step_;
        }
    }

  private:
    uintptr_t next_;  // not a pointer, since it runs past the matrix
    uintptr_t step_;
};

template <int TOKENS>
using Tile = Floats[TOKENS][PANEL_VECTORS];

template <class Weights, int TOKENS>
INLINE void add_block(Weights, const uint32_t* words, const InputK* inputs, Tile<TOKENS>& tile,
                      Prefetcher& prefetcher) {
    constexpr int GROUP_QUADS = 64 / Weights::GROUPS;
    constexpr int RUN = WIDE_SUMS ? GROUP_QUADS : Weights::SHORT_RUN;
    BlockScales<Weights::GROUPS> blocks[PANEL_VECTORS];
    UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
        Weights::read_scales({words + v * LANES}, blocks[v]);
    }
    words += Weights::HEADER_WORDS * PANEL_ROWS;

    Ints totals[TOKENS][PANEL_VECTORS] = {};
    NO_UNROLL for (int strip = 0; strip < 8; strip++) {
        UNROLL for (int first = 0; first < 8; first += RUN) {
            Ints sums[TOKENS][PANEL_VECTORS] = {};
            UNROLL for (int quad = first; quad < first + RUN; quad++) {
                prefetcher.advance(Weights::STRIP_WORDS, quad);
                FOR_TILE {
                    const Ints weights = Ints(Weights::quad({words + v * LANES}, quad));
                    const Ints values = broadcast_word(inputs[t].values + 32 * strip + 4 * quad);
                    sums[t][v] = kept_in_order(add_byte_products(sums[t][v], weights, values));
                }
            }
            const int group = (8 * strip + first) / GROUP_QUADS;
            FOR_TILE {
                const Ints scale = blocks[v].scales[group];
                totals[t][v] = kept_in_order(add_scaled(totals[t][v], sums[t][v], scale));
            }
        }
        words += Weights::STRIP_WORDS * PANEL_ROWS;
    }

    FOR_TILE {
        if (v == 0) prefetcher.advance(Weights::HEADER_WORDS, t, TOKENS);
        Ints offsets = {};
        UNROLL for (int pair = 0; pair < Weights::GROUPS / 2; pair++) {
            const Ints sums = broadcast_word(Weights::group_sums(inputs[t]) + 2 * pair);
            offsets = add_short_products(offsets, blocks[v].offset_pairs[pair], sums);
        }
        const Floats offset = to_floats(offsets) * blocks[v].d_offset;
        const Floats product = fma(to_floats(totals[t][v]), blocks[v].d, -offset);
        tile[t][v] = fma(product, broadcast(inputs[t].scale), tile[t][v]);
    }
}

template <class Weights, int TOKENS>
INLINE void add_block(Q8, const uint32_t* words, const Input8* inputs, Tile<TOKENS>& tile,
                      Prefetcher& prefetcher) {
    prefetcher.advance(1, 0, 1);
    NO_UNROLL for (int half = 0; half < 2; half++) {
        Ints totals[TOKENS][PANEL_VECTORS];
        FOR_TILE totals[t][v] = broadcast_word(&inputs[t].corrections[half]);
        // Whole bytes would overflow sums of 16 bits, so those take each nibble in its own pass.
        NO_UNROLL for (int shift = 0; shift < (WIDE_SUMS ? 1 : 8); shift += 4) {
            Ints sums[TOKENS][PANEL_VECTORS];
            FOR_TILE sums[t][v] = WIDE_SUMS ? totals[t][v] : Ints{};
            UNROLL for (int quad = 0; quad < 8; quad++) {
                prefetcher.advance(WIDE_SUMS ? 8 : 4, quad);
                FOR_TILE {
                    Words weights = RowWords{words + v * LANES}[1 + 8 * half + quad];
                    if (!WIDE_SUMS) weights = weights >> shift & each_byte(15);
                    const Ints values = broadcast_word(inputs[t].values + 32 * half + 4 * quad);
                    sums[t][v] =
                        kept_in_order(add_byte_products(sums[t][v], Ints(weights), values));
                }
            }
            asm volatile("" ::: "memory");  // or the second pass would keep the first's loads
            const Ints place = as_scale(Ints{} + (1 << shift));
            FOR_TILE {
                totals[t][v] = WIDE_SUMS ? sums[t][v] : add_scaled(totals[t][v], sums[t][v], place);
            }
        }
        FOR_TILE {
            const Floats d = low_halves(Ints(RowWords{words + v * LANES}[0] >> 16 * half));
            tile[t][v] = fma(to_floats(totals[t][v]), d * inputs[t].scales[half], tile[t][v]);
        }
    }
}

// Tokens [first, first + count), where count is at most TOKENS.
template <Format FORMAT, class Weights, class Input, int TOKENS>
void multiply_tile(const PanelProduct& product, int first, int count, Prefetcher& shared) {
    if constexpr (TOKENS > 1) {
        if (count < TOKENS) {
            return multiply_tile<FORMAT, Weights, Input, TOKENS - 1>(product, first, count, shared);
        }
    }
    constexpr int BLOCK_WORDS = BLOCK_SHAPES[static_cast<int>(FORMAT)].words * PANEL_ROWS;
    for (int t = 0; t < TOKENS; t++) {  // another core may hold these lines
        const float* output = product.outputs[first + t] + product.first_row;
        for (int row = 0; row < product.rows; row += 16) __builtin_prefetch(output + row, 1);
    }
    const Input* inputs = static_cast<const Input*>(product.inputs) + first * product.blocks;
    Prefetcher prefetcher = shared;
    Tile<TOKENS> tile = {};
    for (int block = 0; block < product.blocks; block++) {
        const uint32_t* words = product.panel + block * BLOCK_WORDS;
        add_block<Weights, TOKENS>(Weights{}, words, inputs + block * TOKENS, tile, prefetcher);
    }
    shared = prefetcher;
    for (int t = 0; t < TOKENS; t++) {
        float* output = product.outputs[first + t] + product.first_row;
        if (product.rows == PANEL_ROWS) {
            UNROLL for (int v = 0; v < PANEL_VECTORS; v++) store(output + v * LANES, tile[t][v]);
        } else {
            std::memcpy(output, tile[t], product.rows * sizeof(float));
        }
    }
}

template <Format FORMAT, class Weights, class Input>
void multiply_panel(const PanelProduct& product) {
    constexpr int BLOCK_BYTES = BLOCK_SHAPES[static_cast<int>(FORMAT)].words * WORD_BYTES;
    const int tiles = (product.tokens + TILE_TOKENS - 1) / TILE_TOKENS;
    // One tile streams through the panel. Several have it in the cache, and fetch the next one.
    const uintptr_t distance = tiles == 1 ? PREFETCH_BYTES : product.blocks * BLOCK_BYTES;
    Prefetcher prefetcher(reinterpret_cast<const char*>(product.panel) + distance, tiles);
    for (int first = 0; first < product.tokens; first += TILE_TOKENS) {
        const int count = least(TILE_TOKENS, product.tokens - first);
        multiply_tile<FORMAT, Weights, Input, TILE_TOKENS>(product, first, count, prefetcher);
    }
}

}  // namespace kernels::ISA
