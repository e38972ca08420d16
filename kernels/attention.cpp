#include "attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <vector>

namespace kernels {
namespace {

constexpr float LOG2_E = 1.44269504F;

struct alignas(64) CacheLine {
    float floats[16];
};

// What one thread keeps between operations, so that a pass allocates little.
struct Scratch {
    CellGroups groups;
    std::vector<QueryRow> rows;  // [cell head][token][query head]
    std::vector<QueryRow*> group_rows;
    std::vector<CacheLine> vectors, weights;
};

// One member's work on one tile of tokens. The team divides the heads among itself as far as they
// divide evenly. Members that have the same heads divide the cells, and merge their results.
class TileWork {
  public:
    TileWork(const Attention& attention, const Team& team, Scratch& scratch, int first_token)
        : attention_(attention),
          team_(team),
          scratch_(scratch),
          first_token_(first_token),
          tokens_(std::min(TILE_TOKENS, attention.tokens - first_token)),
          sharing_(attention.query_heads / attention.cell_heads),
          parts_(team.size / std::gcd(team.size, attention.cell_heads)),
          heads_(attention.cell_heads / (team.size / parts_)),
          first_head_(team.member / parts_ * heads_) {}

    bool run(const Isa& isa) {
        if (!scratch_.groups.find(attention_.mask, first_token_, tokens_)) return false;
        load_queries();
        const auto& groups = scratch_.groups.groups;
        for (size_t i = 0; i < groups.size(); i++) attend_group(isa, groups[i], i);

        const QueryRow* mine = scratch_.rows.data();
        if (parts_ == 1) {
            write_outputs(&mine);
            return true;
        }
        auto* rows_of = static_cast<const QueryRow**>(team_.workspace);
        rows_of[team_.member] = mine;
        team_.wait_for_all();
        write_outputs(rows_of + team_.member / parts_ * parts_);
        team_.wait_for_all();  // the others have read this member's rows
        return true;
    }

  private:
    int row_count() const { return heads_ * tokens_ * sharing_; }
    int token_of(int row) const { return first_token_ + row / sharing_ % tokens_; }
    int query_head_of(int row) const {
        return (first_head_ + row / sharing_ / tokens_) * sharing_ + row % sharing_;
    }

    void load_queries() {
        const int key_size = attention_.keys.head_size, value_size = attention_.values.head_size;
        const size_t row_lines = (key_size + value_size) / 16;
        grow(scratch_.rows, row_count());
        grow(scratch_.vectors, row_count() * row_lines);
        grow(scratch_.weights, tokens_ * sharing_ * CHUNK_CELLS / 16);
        const float scale = attention_.scale * LOG2_E;
        const int slice_tokens = attention_.mask.slice_tokens;
        for (int i = 0; i < row_count(); i++) {
            const auto* source = reinterpret_cast<const float*>(
                attention_.queries + token_of(i) / slice_tokens * attention_.query_slice_stride +
                token_of(i) % slice_tokens * attention_.query_token_stride +
                query_head_of(i) * attention_.query_head_stride);
            auto* query = reinterpret_cast<float*>(&scratch_.vectors[i * row_lines]);
            for (int d = 0; d < key_size; d++) query[d] = source[d] * scale;
            std::fill_n(query + key_size, value_size, 0.0F);
            scratch_.rows[i] = {{}, query, query + key_size, -FLT_MAX};
        }
    }

    void attend_group(const Isa& isa, const CellGroup& group, size_t index) {
        // Members take the parts in rotation, so that small groups do not all go to one of them.
        const auto part = static_cast<int64_t>((team_.member + index) % parts_);
        const Range chunks = part_of((group.count + CHUNK_CELLS - 1) / CHUNK_CELLS, part, parts_);
        const int first = static_cast<int>(chunks.begin) * CHUNK_CELLS;
        const int end = std::min(static_cast<int>(chunks.end) * CHUNK_CELLS, group.count);
        if (first >= end) return;

        std::vector<QueryRow*>& rows = scratch_.group_rows;
        rows.clear();
        for (int head = 0; head < heads_; head++) {
            for (TokenSet left = group.tokens; left; left &= left - 1) {
                QueryRow* row = &scratch_.rows[(head * tokens_ + __builtin_ctzll(left)) * sharing_];
                for (int i = 0; i < sharing_; i++) rows.push_back(row + i);
            }
        }
        isa.attend({attention_.keys, attention_.values, &scratch_.groups.cells[group.first + first],
                    end - first, first_head_, heads_, rows.data(),
                    static_cast<int>(rows.size()) / heads_,
                    reinterpret_cast<float*>(scratch_.weights.data())});
    }

    // `parts` has the rows of each member with these heads.
    void write_outputs(const QueryRow* const* parts) const {
        const int size = attention_.values.head_size;
        const Range mine = part_of(row_count(), team_.member % parts_, parts_);
        for (int i = static_cast<int>(mine.begin); i < mine.end; i++) {
            float top = -FLT_MAX, total = 0;
            for (int p = 0; p < parts_; p++) top = std::max(top, parts[p][i].top_score);
            for (int p = 0; p < parts_; p++) {
                const float* sums = parts[p][i].weight_sums;
                total += share_of(parts[p][i], top) * std::accumulate(sums, sums + MAX_LANES, 0.0F);
            }
            const int64_t row = int64_t{token_of(i)} * attention_.query_heads + query_head_of(i);
            float* output = attention_.output + row * size;
            std::fill_n(output, size, 0.0F);
            for (int p = 0; p < parts_ && total != 0; p++) {
                const float factor = share_of(parts[p][i], top) / total;
                const float* partial = parts[p][i].output;
                for (int d = 0; d < size; d++) output[d] += factor * partial[d];
            }
        }
    }

    static float share_of(const QueryRow& row, float top) {
        return row.top_score == top ? 1 : std::exp2(row.top_score - top);
    }

    template <class Item>
    static void grow(std::vector<Item>& items, size_t size) {
        if (items.size() < size) items.resize(size);
    }

    const Attention& attention_;
    const Team& team_;
    Scratch& scratch_;
    const int first_token_, tokens_;
    const int sharing_;  // query heads for each cell head
    const int parts_;
    const int heads_, first_head_;
};

}  // namespace

bool supports_head_size(int size) { return size % MAX_LANES == 0 && size <= MAX_HEAD_SIZE; }

size_t attention_workspace(int team_size) { return team_size * sizeof(void*); }

bool attend(const Isa& isa, const Attention& attention, const Team& team) {
    thread_local Scratch scratch;
    for (int first = 0; first < attention.tokens; first += TILE_TOKENS) {
        if (!TileWork(attention, team, scratch, first).run(isa)) {
            team.wait_for_all();  // whoever computes it instead must find no one still writing
            return false;
        }
    }
    return true;
}

}  // namespace kernels
