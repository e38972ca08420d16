#include "cell_groups.h"

#include <algorithm>

namespace kernels {
namespace {

constexpr uint16_t MINUS_INFINITY = 0xFC00;
constexpr int TOKENS_AT_ONCE = 16;  // their bits fit the lanes that the mask's halves are read in
constexpr int LEAST_GROUP_CELLS = 16;

// Numbers token sets in the order in which they first come. It runs for each cell in each layer.
class Numbering {
  public:
    int number_of(TokenSet tokens) {
        int& slot = slot_of(tokens);
        if (slot >= 0) return slot;
        const int number = slot = static_cast<int>(sets.size());
        sets.push_back(tokens);
        if (4 * sets.size() > slots_.size()) {
            slots_.assign(4 * slots_.size(), -1);
            for (int i = 0; i <= number; i++) slot_of(sets[i]) = i;
        }
        return number;
    }

    std::vector<TokenSet> sets;

  private:
    int& slot_of(TokenSet tokens) {
        size_t at = (tokens ^ tokens >> 32) * 0x9E3779B97F4A7C15 >> 32;
        for (;; at++) {
            int& slot = slots_[at & (slots_.size() - 1)];
            if (slot < 0 || sets[slot] == tokens) return slot;
        }
    }

    std::vector<int> slots_ = std::vector<int>(64, -1);
};

// Sets `bit` for each entry that the token sees. False if any is neither seen nor hidden.
bool mark_seen(const uint16_t* halves, int entries, uint16_t bit, uint16_t* bits) {
    uint16_t others = 0;
    for (int i = 0; i < entries; i++) {
        const uint16_t seen = halves[i] == MINUS_INFINITY ? 0 : 0xFFFF;
        bits[i] |= seen & bit;
        others |= seen & halves[i];
    }
    return (others & 0x7FFF) == 0;
}

TokenSet lower_half_of(TokenSet tokens) {
    TokenSet upper = tokens;
    for (int i = __builtin_popcountll(tokens) / 2; i > 0; i--) upper &= upper - 1;
    return tokens ^ upper;
}

}  // namespace

bool CellGroups::find(const Mask& mask, int first_token, int tokens) {
    groups.clear();
    cells.clear();
    visible_.clear();
    if (static_cast<int>(seen_by_.size()) < mask.pool_cells) seen_by_.resize(mask.pool_cells);
    const bool is_plain = read_mask(mask, first_token, tokens);
    if (is_plain) split(visible_, ~TokenSet{0} >> (TILE_TOKENS - tokens));
    for (const int32_t cell : visible_) seen_by_[cell] = 0;
    return is_plain;
}

bool CellGroups::read_mask(const Mask& mask, int first_token, int tokens) {
    for (int done = 0; done < tokens;) {
        const int slice = (first_token + done) / mask.slice_tokens;
        const int first = (first_token + done) % mask.slice_tokens;
        const int count = std::min({TOKENS_AT_ONCE, tokens - done, mask.slice_tokens - first});
        entry_bits_.assign(mask.entries, mask.halves ? 0 : (1 << count) - 1);
        for (int i = 0; mask.halves && i < count; i++) {
            const char* row =
                mask.halves + slice * mask.slice_stride + (first + i) * mask.token_stride;
            const auto* halves = reinterpret_cast<const uint16_t*>(row);
            if (!mark_seen(halves, mask.entries, 1 << i, entry_bits_.data())) return false;
        }
        const int32_t* list = nullptr;
        if (mask.cell_lists) {
            list = reinterpret_cast<const int32_t*>(mask.cell_lists + slice * mask.list_stride);
        }
        for (int entry = 0; entry < mask.entries; entry++) {
            const int32_t cell = list ? list[entry] : entry;
            if (!entry_bits_[entry] || cell < 0) continue;
            if (!seen_by_[cell]) visible_.push_back(cell);
            seen_by_[cell] |= TokenSet{entry_bits_[entry]} << done;
        }
        done += count;
    }
    return true;
}

// Cells that exactly the same tokens see form a group. Where those are few, as with a prompt's own
// cells, the tokens are halved and each half tries again. A causal triangle so becomes rectangles.
void CellGroups::split(const std::vector<int32_t>& ungrouped, TokenSet tokens) {
    Numbering numbering;
    std::vector<int> numbers(ungrouped.size()), counts;
    for (size_t i = 0; i < ungrouped.size(); i++) {
        numbers[i] = numbering.number_of(seen_by_[ungrouped[i]] & tokens);
        if (numbers[i] == static_cast<int>(counts.size())) counts.push_back(0);
        counts[numbers[i]]++;
    }

    std::vector<int> places(counts.size(), -1);
    TokenSet rest_tokens = 0;
    for (size_t number = 0; number < counts.size(); number++) {
        const TokenSet set = numbering.sets[number];
        if (!set) continue;
        const bool is_one_token = (tokens & (tokens - 1)) == 0;
        if (counts[number] >= LEAST_GROUP_CELLS || counts.size() == 1 || is_one_token) {
            places[number] = static_cast<int>(cells.size());
            groups.push_back({set, places[number], counts[number]});
            cells.resize(cells.size() + counts[number]);
        } else {
            rest_tokens |= set;
        }
    }

    std::vector<int32_t> rest;
    for (size_t i = 0; i < ungrouped.size(); i++) {
        if (places[numbers[i]] >= 0) {
            cells[places[numbers[i]]++] = ungrouped[i];
        } else if (numbering.sets[numbers[i]]) {
            rest.push_back(ungrouped[i]);
        }
    }
    if (rest.empty()) return;
    const TokenSet lower = lower_half_of(rest_tokens);
    if (lower) split(rest, lower);
    split(rest, rest_tokens ^ lower);
}

}  // namespace kernels
