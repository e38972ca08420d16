// The inner loops, as compiled for one instruction set. All other code is portable.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats.h"

namespace kernels {

// One panel of weights times some tokens.
struct PanelProduct {
    const uint32_t* panel;
    int blocks;
    // Tiles of `Isa::tile_tokens` tokens, the last perhaps fewer. A tile is [block][token].
    const void* inputs;
    int tokens;
    float* const* outputs;  // for each token
    int64_t first_row;
    int rows;  // fewer than a panel's at the end of a matrix
};

struct ProductLoops {
    // Quantises one token's row, to every `stride`th block of `inputs`.
    void (*quantize)(const float* row, int blocks, void* inputs, int stride);
    void (*multiply)(const PanelProduct&);
};

enum class CellType { F16, Q8_0 };

// The keys or the values of the pool.
struct CellArray {
    const char* data;
    CellType type;
    int head_size;
    size_t cell_stride, head_stride;
};

constexpr int CHUNK_CELLS = 32;
constexpr int MAX_HEAD_SIZE = 256;
constexpr int MAX_LANES = 16;

// One query head of one token, with its softmax over the cells that it has seen so far.
struct alignas(64) QueryRow {
    float weight_sums[MAX_LANES];  // their total is the softmax's denominator
    float* query;                  // scaled, so that a cell's weight is 2 ** score
    float* output;                 // not yet divided by the denominator
    float top_score;
};

// Rows that all see the same cells.
struct GroupAttention {
    CellArray keys, values;
    const int32_t* cells;
    int cell_count;
    int first_head, heads;  // of the keys and values
    QueryRow* const* rows;  // [head][row]
    int rows_per_head;
    float* weights;  // room for CHUNK_CELLS for each of one head's rows
};

struct Isa {
    const char* name;
    int panel_rows;  // 0 if it has no products
    int tile_tokens;
    ProductLoops products[FORMAT_COUNT];
    void (*attend)(const GroupAttention&);
};

// Those that this CPU can run, the fastest first. Null past the last.
const Isa* supported_isa(int rank);

}  // namespace kernels
