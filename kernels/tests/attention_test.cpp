// Holds attention against float64, and the groups of cells against the mask.
#include "../attention.h"

#include <cmath>
#include <cstring>
#include <map>

#include "harness.h"
#include "random_masks.h"

namespace kernels::tests {
namespace {

constexpr uint16_t HALF_NAN = 0x7E00;

class RandomCells {
  public:
    RandomCells(Chance& chance, int cells, int heads, int size, int poisoned) : heads_(heads) {
        const bool is_f16 = size % 32 || chance.one_in(2);
        const int exponent = chance.one_of({0, 13, 13, 13, 27});
        for (int cell = 0; cell < cells; cell++) {
            double scale = 0;
            for (int i = 0; i < heads * size; i++) {
                if (is_f16 || i % 32 == 0) {
                    const int least = is_f16 ? exponent : std::max(exponent - 6, 0);
                    const uint16_t half =
                        cell == poisoned ? HALF_NAN : random_half(chance, least, least + 3);
                    bytes_.insert(bytes_.end(), {uint8_t(half), uint8_t(half >> 8)});
                    scale = from_half(half);
                }
                if (!is_f16) bytes_.push_back(chance.between(0, 255));
                values_.push_back(is_f16 ? scale : scale * static_cast<int8_t>(bytes_.back()));
            }
        }
        const size_t cell_bytes = bytes_.size() / cells;
        array = {reinterpret_cast<const char*>(bytes_.data()),
                 is_f16 ? CellType::F16 : CellType::Q8_0, size, cell_bytes, cell_bytes / heads};
    }

    const double* of(int cell, int head) const {
        return &values_[(cell * heads_ + head) * array.head_size];
    }

    CellArray array;

  private:
    int heads_;
    std::vector<uint8_t> bytes_;
    std::vector<double> values_;
};

void check_row(const float* query, float scale, const RandomCells& keys, const RandomCells& values,
               int head, const std::vector<int>& seen, const float* found) {
    std::vector<double> scores;
    double top = -INFINITY, score_error = 0, total = 0;
    for (const int cell : seen) {
        const double* key = keys.of(cell, head);
        double score = 0, size = 0;
        for (int i = 0; i < keys.array.head_size; i++) {
            score += key[i] * query[i] * scale;
            size += std::fabs(key[i] * query[i] * scale);
        }
        scores.push_back(score);
        top = std::fmax(top, score);
        score_error = std::fmax(score_error, 4e-7 * size);
    }
    for (double& score : scores) total += score = std::exp(score - top);
    const int size = values.array.head_size;
    std::vector<double> expected(size);
    double largest = 0;
    for (size_t c = 0; c < seen.size(); c++) {
        const double* value = values.of(seen[c], head);
        for (int i = 0; i < size; i++) {
            expected[i] += scores[c] / total * value[i];
            largest = std::fmax(largest, std::fabs(value[i]));
        }
    }
    const double tolerance = largest * (3e-6 + 2 * std::fmin(score_error, 1));
    for (int i = 0; i < size; i++) {
        if (std::isnan(expected[i])) {
            require(std::isnan(found[i]), "a NaN must show");
        } else {
            require_near(found[i], expected[i], tolerance, "attention");
        }
    }
}

}  // namespace

void check_attention(const Isa& isa, Chance& chance) {
    RandomMask mask(chance);
    const bool has_bias = chance.one_in(20);
    if (has_bias) mask.add_bias(chance);
    if (!has_bias && chance.one_in(12)) mask.show_everything();
    const bool is_large = mask.tokens() > 16;
    const int heads = chance.between(1, is_large ? 2 : 4);
    const int sharing = is_large ? chance.between(1, 2) : chance.one_of({1, 2, 3, 7, 8});
    const int key_size = chance.one_of({16, 64, 80, 128, 256});
    const int value_size = chance.one_in(5) ? chance.one_of({32, 96}) : key_size;
    // A NaN in one cell must reach the tokens that see it, and no others.
    const int poisoned = chance.one_in(4) ? chance.between(0, mask.cells - 1) : -1;
    const bool poisons_key = chance.one_in(2);
    const RandomCells keys(chance, mask.cells, heads, key_size, poisons_key ? poisoned : -1);
    const RandomCells values(chance, mask.cells, heads, value_size, poisons_key ? -1 : poisoned);

    const int rows = mask.tokens() * heads * sharing;
    std::vector<float> queries(rows * key_size), output(rows * value_size, 7);
    const float spread = chance.one_of({0.0F, 1.0F, 1.0F, 1.0F, 30.0F, 1e6F});
    for (float& query : queries) query = spread * chance.normal();
    const size_t head_bytes = key_size * sizeof(float), token_bytes = heads * sharing * head_bytes;
    const Attention attention = {reinterpret_cast<const char*>(queries.data()),
                                 token_bytes,
                                 head_bytes,
                                 token_bytes * mask.mask.slice_tokens,
                                 mask.tokens(),
                                 heads * sharing,
                                 heads,
                                 keys.array,
                                 values.array,
                                 mask.mask,
                                 1 / std::sqrt(static_cast<float>(key_size)),
                                 output.data()};

    const int threads = chance.between(1, 16);
    std::vector<int> took(threads);
    run_team(threads, attention_workspace(threads),
             [&](const Team& team) { took[team.member] = attend(isa, attention, team); });
    require(took == std::vector<int>(threads, !has_bias), "all decline a bias, and nothing else");
    for (int row = 0; row < rows && !has_bias; row++) {
        check_row(&queries[row * key_size], attention.scale, keys, values, row / sharing % heads,
                  mask.seen[row / sharing / heads], &output[row * value_size]);
    }
}

void check_cell_groups(Chance& chance) {
    static CellGroups found;  // what one case leaves must not reach the next
    const RandomMask mask(chance);
    for (int first = 0; first < mask.tokens(); first += TILE_TOKENS) {
        const int tokens = std::min(TILE_TOKENS, mask.tokens() - first);
        require(found.find(mask.mask, first, tokens), "a plain mask is taken");
        std::vector<TokenSet> expected(mask.cells), covered(mask.cells);
        for (int t = 0; t < tokens; t++) {
            for (const int cell : mask.seen[first + t]) expected[cell] |= TokenSet{1} << t;
        }
        std::vector<int> reads(mask.cells);
        for (const CellGroup& group : found.groups) {
            for (int i = group.first; i < group.first + group.count; i++) {
                require(!(covered[found.cells[i]] & group.tokens), "no token gets a cell twice");
                covered[found.cells[i]] |= group.tokens;
                reads[found.cells[i]]++;
            }
        }
        require(covered == expected, "each token gets the cells that it sees, and no others");
        std::map<TokenSet, int> alike;
        for (const TokenSet set : expected) alike[set]++;
        for (int cell = 0; cell < mask.cells; cell++) {
            require(alike[expected[cell]] < 16 || reads[cell] <= 1, "a shared cell is read once");
        }
    }
}

}  // namespace kernels::tests
