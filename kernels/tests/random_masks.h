// Masks such as a server makes, and some that none would, in both of ggml's layouts.
#pragma once

#include <algorithm>
#include <numeric>

#include "../cell_groups.h"
#include "harness.h"

namespace kernels::tests {

class RandomMask {
  public:
    explicit RandomMask(Chance& chance) {
        const int sequences = chance.one_of({1, 1, 2, 3, 8});
        const bool is_sliced = chance.one_in(2);
        const int longest = chance.one_of({1, 1, 5, 100 / sequences});
        const int slice_tokens = chance.between(1, longest);
        int shared = chance.one_of({0, 3, 40});
        cells = shared;
        for (int i = 0; i < sequences; i++) {
            shared = chance.between(shared / 2, shared);  // nested prefixes, as in a tree
            add_sequence(chance, shared, is_sliced ? slice_tokens : chance.between(1, longest));
        }
        cells += chance.between(0, 40);  // those of sequences that are not in the batch
        if (chance.one_in(2)) scatter(chance);
        lay_out(chance, is_sliced ? slice_tokens : tokens(), is_sliced || chance.one_in(2));
    }
    RandomMask(const RandomMask&) = delete;

    int tokens() const { return static_cast<int>(seen.size()); }
    bool sees(int token, int cell) const {
        return std::count(seen[token].begin(), seen[token].end(), cell) > 0;
    }

    void show_everything() {
        for (std::vector<int>& own : seen) {
            own.resize(cells);
            std::iota(own.begin(), own.end(), 0);
        }
        mask = {nullptr, 0, 0, nullptr, 0, cells, mask.slice_tokens, cells};
    }

    void add_bias(Chance& chance) {
        halves_[chance.between(0, static_cast<int>(halves_.size()) - 1)] = 0xBC00;
    }

    int cells = 0;
    std::vector<std::vector<int>> seen;  // by each token
    Mask mask = {};

  private:
    void add_sequence(Chance& chance, int shared, int new_tokens) {
        std::vector<int> own(shared);
        std::iota(own.begin(), own.end(), 0);
        for (int i = chance.one_of({0, 2, 33, 90}) + new_tokens; i > 0; i--) own.push_back(cells++);
        const int length = static_cast<int>(own.size());
        const int window = chance.one_in(4) ? chance.between(1, 40) : length;
        const bool is_image = chance.one_in(6), has_holes = chance.one_in(8);
        for (int position = length - new_tokens; position < length; position++) {
            seen.emplace_back();
            const int end = is_image ? length : position + 1;
            for (int i = std::max(0, position + 1 - window); i < end; i++) {
                if (!has_holes || chance.one_in(3)) seen.back().push_back(own[i]);
            }
        }
    }

    void scatter(Chance& chance) {
        std::vector<int> places(cells);
        std::iota(places.begin(), places.end(), 0);
        for (int i = 1; i < cells; i++) std::swap(places[i], places[chance.between(0, i)]);
        for (std::vector<int>& own : seen) {
            for (int& cell : own) cell = places[cell];
        }
    }

    void lay_out(Chance& chance, int slice_tokens, bool has_lists) {
        const int entries = cells + (has_lists ? 3 : 0);
        for (int first = 0; first < tokens(); first += slice_tokens) {
            const size_t start = lists_.size();
            for (int cell = 0; cell < cells; cell++) {
                bool is_listed = !has_lists || chance.one_in(10);
                for (int t = first; t < first + slice_tokens; t++) is_listed |= sees(t, cell);
                if (is_listed) lists_.push_back(cell);
            }
            lists_.resize(start + entries, -1);
            for (int t = first; t < first + slice_tokens; t++) {
                for (int entry = 0; entry < entries; entry++) {
                    const int cell = lists_[start + entry];
                    const bool is_zero = cell < 0 ? chance.one_in(2) : sees(t, cell);
                    halves_.push_back(is_zero ? chance.one_of({0, 0x8000}) : 0xFC00);
                }
            }
        }
        const size_t row_bytes = entries * sizeof(uint16_t);
        mask = {reinterpret_cast<const char*>(halves_.data()),
                row_bytes,
                row_bytes * slice_tokens,
                has_lists ? reinterpret_cast<const char*>(lists_.data()) : nullptr,
                entries * sizeof(int32_t),
                entries,
                slice_tokens,
                cells};
    }

    std::vector<uint16_t> halves_;
    std::vector<int32_t> lists_;
};

}  // namespace kernels::tests
