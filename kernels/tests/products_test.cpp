// Holds the products against float64, on weights that are decoded value by value.
#include "../products.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "harness.h"

namespace kernels::tests {
namespace {

// A weight is `term - offset`. The kernels sum the two apart, so rounding is relative to both.
struct Weight {
    double term, offset;
};

Weight weight_with_min(const uint8_t* block, int column, bool fifth_bits) {
    const uint8_t* packed = block + 4;
    const int group = column / 32;
    const int scale =
        group < 4 ? packed[group] % 64 : packed[group + 4] % 16 + packed[group - 4] / 64 * 16;
    const int min =
        group < 4 ? packed[group + 4] % 64 : packed[group + 4] / 16 + packed[group] / 64 * 16;
    const int byte = block[(fifth_bits ? 48 : 16) + column / 64 * 32 + column % 32];
    int value = group % 2 ? byte / 16 : byte % 16;
    if (fifth_bits) value += (block[16 + column % 32] >> group & 1) * 16;
    return {half_at(block) * scale * value, half_at(block + 2) * min};
}

Weight weight_at(Format format, const uint8_t* block, int column) {
    if (format == Format::Q8_0) {
        const uint8_t* half = block + column / 32 * 34;
        return {half_at(half) * static_cast<int8_t>(half[2 + column % 32]), 0};
    }
    if (format != Format::Q6_K) return weight_with_min(block, column, format == Format::Q5_K);
    const int low = block[column / 128 * 64 + column % 64] >> (column % 128 / 64 * 4) & 15;
    const int high = block[128 + column / 128 * 32 + column % 32] >> (column % 128 / 32 * 2) & 3;
    const double scale = half_at(block + 208) * static_cast<int8_t>(block[192 + column / 16]);
    return {scale * (16 * high + low), scale * 32};
}

std::vector<uint8_t> random_file(Chance& chance, const PackedMatrix& matrix, int experts) {
    std::vector<uint8_t> file(experts * matrix.rows * matrix.file_row_bytes());
    // The same byte everywhere gives the largest sums, which is where 16 bits could overflow.
    const int constant = chance.one_in(3) ? chance.one_of({0x00, 0x7F, 0x80, 0xFF}) : -1;
    for (uint8_t& byte : file) byte = constant < 0 ? chance.between(0, 255) : constant;
    const std::vector<int> halves[FORMAT_COUNT] = {{0, 2}, {0, 2}, {208}, {0, 34}};
    const int exponent = chance.one_of({0, 4, 15, 28});
    for (size_t block = 0; block < file.size(); block += matrix.shape().file_bytes) {
        for (const int at : halves[static_cast<int>(matrix.format)]) {
            const uint16_t half = random_half(chance, exponent, exponent + 2);
            std::memcpy(&file[block + at], &half, sizeof half);
        }
    }
    return file;
}

enum class Input { NORMAL, WHOLE_STEPS, CONSTANT, OUTLIERS, ZEROS, NOT_FINITE };

std::vector<float> random_input(Chance& chance, Input kind, int columns) {
    const float size = std::ldexp(1.0F, chance.one_of({-60, -8, 0, 0, 40}));
    const float constant = chance.one_of({-size, size});
    std::vector<float> input(columns);
    for (int i = 0; i < columns; i++) {
        input[i] = size * chance.normal();
        if (kind == Input::WHOLE_STEPS)
            input[i] = size * (i % 32 ? chance.between(-127, 127) : 127);
        if (kind == Input::CONSTANT) input[i] = constant;
        if (kind == Input::OUTLIERS && chance.one_in(200)) input[i] *= 1000;
        if (kind == Input::ZEROS) input[i] = chance.one_of({0.0F, -0.0F, 1e-42F});
    }
    if (kind == Input::NOT_FINITE) {
        input[chance.between(0, columns - 1)] = chance.one_of({NAN, INFINITY, -INFINITY});
    }
    return input;
}

void check_output(Format format, const std::vector<Weight>& weights, Input kind,
                  const std::vector<float>& input, float found) {
    if (kind == Input::NOT_FINITE) return require(!std::isfinite(found), "a NaN must show");
    // Inputs that bytes can hold exactly leave only the rounding of floats.
    const bool is_exact = kind == Input::WHOLE_STEPS || kind == Input::CONSTANT;
    const size_t group = format == Format::Q8_0 ? 32 : 256;
    double expected = 0, tolerance = 1e-25;
    for (size_t first = 0; first < input.size(); first += group) {
        double peak = 0;
        for (size_t i = first; i < first + group; i++)
            peak = std::max<double>(peak, std::fabs(input[i]));
        for (size_t i = first; i < first + group; i++) {
            const auto [term, offset] = weights[i];
            expected += (term - offset) * input[i];
            tolerance += 2e-6 * (std::fabs(term) + std::fabs(offset)) * peak;
            if (!is_exact) tolerance += std::fabs(term - offset) * peak / 254;
        }
    }
    require_near(found, expected, tolerance, "a product");
}

void run(const Isa& isa, const PackedMatrix& matrix, const std::vector<ProductRow>& rows,
         int threads) {
    const size_t workspace = product_workspace(matrix, static_cast<int64_t>(rows.size()), threads);
    run_team(threads, workspace, [&](const Team& team) { multiply(isa, matrix, rows, team); });
}

}  // namespace

void check_products(const Isa& isa, Chance& chance) {
    const auto format = static_cast<Format>(chance.between(0, FORMAT_COUNT - 1));
    const BlockShape shape = BLOCK_SHAPES[static_cast<int>(format)];
    const bool is_long = chance.one_in(30);  // more inputs than one pass over the weights serves
    const int columns = is_long ? 8192 : shape.columns * chance.between(1, 3);
    const int height = is_long ? 2 : chance.between(1, 70);
    const int tokens = is_long ? 70 : chance.between(1, 20);
    const int experts = chance.one_in(3) ? chance.between(2, 5) : 1;

    PackedMatrix matrix = {format, height, columns, isa.panel_rows, nullptr};
    std::vector<uint32_t> words(experts * matrix.total_words(), 0xFFFFFFFF);
    matrix.words = words.data();
    const std::vector<uint8_t> file = random_file(chance, matrix, experts);
    const size_t row_bytes = matrix.file_row_bytes();
    for (int e = 0; e < experts; e++) pack(matrix.expert(e), &file[e * height * row_bytes]);

    std::vector<Input> kinds;
    std::vector<std::vector<float>> inputs(tokens), outputs(tokens, std::vector<float>(height, 7));
    std::vector<ProductRow> rows;
    for (int t = 0; t < tokens; t++) {
        kinds.push_back(static_cast<Input>(chance.between(0, static_cast<int>(Input::NOT_FINITE))));
        inputs[t] = random_input(chance, kinds[t], columns);
        const int expert = experts > 1 ? chance.between(-1, experts - 1) : 0;
        rows.push_back({inputs[t].data(), outputs[t].data(), expert});
    }
    run(isa, matrix, rows, chance.between(1, 16));

    std::vector<uint8_t> unpacked(row_bytes, 0xFF);
    std::vector<Weight> weights(columns);
    for (int row = 0; row < experts * height; row++) {
        const uint8_t* bytes = &file[row * row_bytes];
        unpack_row(matrix.expert(row / height), row % height, unpacked.data());
        require(std::equal(unpacked.begin(), unpacked.end(), bytes), "packing loses nothing");
        for (int i = 0; i < columns; i++) {
            const uint8_t* block = bytes + i / shape.columns * shape.file_bytes;
            weights[i] = weight_at(format, block, i % shape.columns);
        }
        for (int t = 0; t < tokens; t++) {
            const float found = outputs[t][row % height];
            if (rows[t].expert < 0) require(found == 0, "no expert gives zeros");
            if (rows[t].expert == row / height) {
                check_output(format, weights, kinds[t], inputs[t], found);
            }
        }
    }

    const int t = chance.between(0, tokens - 1);
    std::vector<float> alone(height);
    run(isa, matrix, {{inputs[t].data(), alone.data(), rows[t].expert}}, 1);
    require(kinds[t] == Input::NOT_FINITE || alone == outputs[t], "the batch changes no bit");
}

}  // namespace kernels::tests
