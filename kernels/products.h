// Products of packed weights and float tokens, for one matrix or for the experts of a mixture.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "isa.h"
#include "packing.h"
#include "team.h"

namespace kernels {

// A token's row, and where its product with one expert goes. A plain matrix is expert 0.
struct ProductRow {
    const float* input;
    float* output;
    int expert;  // negative for none, which gives zeros
};

size_t product_workspace(const PackedMatrix& weights, int64_t rows, int team_size);

// A row's result depends on nothing else: neither the other rows nor the size of the team.
void multiply(const Isa& isa, const PackedMatrix& weights, const std::vector<ProductRow>& rows,
              const Team& team);

}  // namespace kernels
