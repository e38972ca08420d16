// Attention over a pool of cells that many sequences share.
#pragma once

#include <cstddef>

#include "cell_groups.h"
#include "isa.h"
#include "team.h"

namespace kernels {

struct Attention {
    const char* queries;  // floats
    size_t query_token_stride, query_head_stride, query_slice_stride;
    int tokens;  // of all slices
    int query_heads, cell_heads;
    CellArray keys, values;
    Mask mask;
    float scale;
    float* output;  // [token][query head][value]
};

bool supports_head_size(int size);

size_t attention_workspace(int team_size);

// A token that sees no cell gets zeros. If the mask holds a bias, every member returns false, and
// the output is undefined.
bool attend(const Isa& isa, const Attention& attention, const Team& team);

}  // namespace kernels
