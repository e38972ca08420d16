#include "products.h"

#include <algorithm>
#include <atomic>
#include <new>

namespace kernels {
namespace {

constexpr size_t CACHE_LINE = 64;
// The quantised inputs that one pass over the weights serves. They stay in the second-level cache.
constexpr size_t SPAN_BYTES = 400'000;

// Each member has a queue of neighbouring panels, which it reads as one stream from memory.
// A member that has finished its own helps with the others'.
struct alignas(CACHE_LINE) Queue {
    std::atomic<int64_t> next;
    int64_t end;

    // A share of what is left, since each claim waits for all of the thread's pending writes.
    Range claim() {
        const int64_t left = end - next.load(std::memory_order_relaxed);
        if (left <= 0) return {end, end};
        const int64_t count = (left + 2) / 3;
        const int64_t first = next.fetch_add(count, std::memory_order_relaxed);
        return {std::min(first, end), std::min(first + count, end)};
    }
};

// Rows of one expert that are neighbours once sorted.
struct Span {
    int expert, first, count;
};

struct SortedRows {
    std::vector<const float*> inputs;
    std::vector<float*> outputs;
    std::vector<Span> spans;
};

size_t input_block_bytes(Format format) {
    return format == Format::Q8_0 ? sizeof(Input8) : sizeof(InputK);
}

void sort_by_expert(const std::vector<ProductRow>& rows, int longest_span, SortedRows& sorted) {
    thread_local std::vector<int> places;
    places.clear();
    for (const ProductRow& row : rows) {
        if (row.expert >= static_cast<int>(places.size())) places.resize(row.expert + 1);
        if (row.expert >= 0) places[row.expert]++;
    }
    sorted.spans.clear();
    int total = 0;
    for (int expert = 0; expert < static_cast<int>(places.size()); expert++) {
        const int count = places[expert];
        for (int done = 0; done < count; done += longest_span) {
            sorted.spans.push_back({expert, total + done, std::min(longest_span, count - done)});
        }
        places[expert] = total;
        total += count;
    }
    sorted.inputs.resize(total);
    sorted.outputs.resize(total);
    for (const ProductRow& row : rows) {
        if (row.expert < 0) continue;
        const int place = places[row.expert]++;
        sorted.inputs[place] = row.input;
        sorted.outputs[place] = row.output;
    }
}

void quantize_my_rows(const Isa& isa, const PackedMatrix& weights, const SortedRows& sorted,
                      char* inputs, const Team& team) {
    const Range mine = team.my_part_of(static_cast<int64_t>(sorted.inputs.size()));
    const auto quantize = isa.products[static_cast<int>(weights.format)].quantize;
    const int blocks = weights.blocks();
    for (const Span& span : sorted.spans) {
        const int end = span.first + span.count;
        for (int64_t row = std::max<int64_t>(span.first, mine.begin);
             row < std::min<int64_t>(end, mine.end); row++) {
            const int64_t in_tile = (row - span.first) % isa.tile_tokens, tile = row - in_tile;
            const int tile_tokens = std::min(isa.tile_tokens, static_cast<int>(end - tile));
            char* target = inputs + (tile * blocks + in_tile) * input_block_bytes(weights.format);
            quantize(sorted.inputs[row], blocks, target, tile_tokens);
        }
    }
}

// An item is one panel for one span.
void multiply_panels(const Isa& isa, const PackedMatrix& weights, const SortedRows& sorted,
                     const char* inputs, Range items) {
    const size_t row_bytes = weights.blocks() * input_block_bytes(weights.format);
    const int64_t panels = weights.panels();
    for (int64_t item = items.begin; item < items.end; item++) {
        const Span& span = sorted.spans[item / panels];
        const int64_t panel = item % panels, first_row = panel * isa.panel_rows;
        isa.products[static_cast<int>(weights.format)].multiply({
            weights.expert(span.expert).words + panel * weights.panel_words(),
            weights.blocks(),
            inputs + span.first * row_bytes,
            span.count,
            &sorted.outputs[span.first],
            first_row,
            static_cast<int>(std::min<int64_t>(isa.panel_rows, weights.rows - first_row)),
        });
    }
}

}  // namespace

size_t product_workspace(const PackedMatrix& weights, int64_t rows, int team_size) {
    const size_t inputs = rows * weights.blocks() * input_block_bytes(weights.format);
    return CACHE_LINE + team_size * sizeof(Queue) + inputs;
}

void multiply(const Isa& isa, const PackedMatrix& weights, const std::vector<ProductRow>& rows,
              const Team& team) {
    char* workspace = static_cast<char*>(team.workspace);
    workspace += -reinterpret_cast<uintptr_t>(workspace) % CACHE_LINE;
    auto* queues = reinterpret_cast<Queue*>(workspace);
    char* inputs = workspace + team.size * sizeof(Queue);

    const size_t row_bytes = weights.blocks() * input_block_bytes(weights.format);
    const int span_tiles = std::max(4, static_cast<int>(SPAN_BYTES / row_bytes) / isa.tile_tokens);
    thread_local SortedRows sorted;
    sort_by_expert(rows, span_tiles * isa.tile_tokens, sorted);
    quantize_my_rows(isa, weights, sorted, inputs, team);
    const int64_t panels = weights.panels();
    const Range mine = team.my_part_of(panels * static_cast<int64_t>(sorted.spans.size()));
    new (&queues[team.member]) Queue{{mine.begin}, mine.end};
    team.wait_for_all();

    const Range my_rows = team.my_part_of(static_cast<int64_t>(rows.size()));
    for (int64_t i = my_rows.begin; i < my_rows.end; i++) {
        if (rows[i].expert < 0) std::fill_n(rows[i].output, weights.rows, 0.0F);
    }
    for (int offset = 0; offset < team.size; offset++) {
        Queue& queue = queues[(team.member + offset) % team.size];
        for (Range items = queue.claim(); items.begin < items.end; items = queue.claim()) {
            multiply_panels(isa, weights, sorted, inputs, items);
        }
    }
}

}  // namespace kernels
