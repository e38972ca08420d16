// Reads an attention mask, and groups the pool's cells by the tokens that see them.
//
// A prefix that eight streams share becomes one group with eight tokens, and each stream's own
// cells a group with one. Every token of a group sees all of its cells, so the inner loops need
// no mask, and no token touches another conversation's cells.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kernels {

// A batch is cut into slices of equally many tokens. Each slice has a list of cells, and each of
// its tokens a half float for each entry: 0 if it sees that cell, and -infinity if not.
struct Mask {
    const char* halves;  // null if every token sees every entry
    size_t token_stride, slice_stride;
    const char* cell_lists;  // int32s, negative for padding. Null if entry i is cell i
    size_t list_stride;
    int entries;
    int slice_tokens;
    int pool_cells;
};

using TokenSet = uint64_t;  // a bit for each token of a tile
constexpr int TILE_TOKENS = 64;

struct CellGroup {
    TokenSet tokens;
    int first, count;  // in `CellGroups::cells`
};

class CellGroups {
  public:
    // For one tile of the batch. False if the mask holds any other value, such as a bias.
    bool find(const Mask& mask, int first_token, int tokens);

    std::vector<CellGroup> groups;
    std::vector<int32_t> cells;

  private:
    bool read_mask(const Mask& mask, int first_token, int tokens);
    void split(const std::vector<int32_t>& ungrouped, TokenSet tokens);

    std::vector<int32_t> visible_;
    std::vector<TokenSet> seen_by_;  // for each cell of the pool; all zero between calls
    std::vector<uint16_t> entry_bits_;
};

}  // namespace kernels
