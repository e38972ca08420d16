// Rounds a token's row to bytes, for the products.
#pragma once

#include "../formats.h"
#include "vectors.h"

namespace kernels::ISA {

// Writes COUNT bytes and the sum of each 16, and returns their scale.
template <int COUNT>
INLINE float round_to_bytes(const float* source, int8_t* bytes, float* sums) {
    // As integers, a NaN is the largest of all. It becomes the scale, and so reaches the output.
    Ints peaks = {};
    for (int i = 0; i < COUNT; i += LANES) peaks = max(peaks, load<Ints>(source + i) & INT32_MAX);
    const int32_t peak_bits = max_lane(peaks);
    const float peak = load<float>(&peak_bits);
    const bool is_usable = peak > 1e-30F && peak <= __FLT_MAX__;
    const float factor = is_usable ? 127 / peak : 0;

    constexpr int SUMS = COUNT / 16;
    Floats parts[SUMS < 4 ? 4 : SUMS] = {};
    UNROLL for (int sum = 0; sum < SUMS; sum++) {
        UNROLL for (int i = 16 * sum; i < 16 * sum + 16; i += LANES) {
            const Ints values = is_usable ? rounded(load<Floats>(source + i) * factor) : Ints{};
            store_bytes(bytes + i, values);
            parts[sum] += to_floats(values);
        }
    }
    UNROLL for (int i = 0; i < SUMS; i += 4) {
        store_sums(sums + i, parts[i], parts[i + 1], parts[i + 2], parts[i + 3]);
    }
    return peak / 127;
}

inline void quantize_k(const float* row, int blocks, void* inputs, int stride) {
    for (int block = 0; block < blocks; block++, row += 256) {
        InputK& input = static_cast<InputK*>(inputs)[block * stride];
        float sums[16];
        input.scale = round_to_bytes<256>(row, input.values, sums);
        for (int i = 0; i < 16; i++) input.sums_of_16[i] = static_cast<int16_t>(sums[i]);
        for (int i = 0; i < 8; i++) {
            input.sums_of_32[i] = static_cast<int16_t>(sums[2 * i] + sums[2 * i + 1]);
        }
    }
}

inline void quantize_8(const float* row, int blocks, void* inputs, int stride) {
    for (int block = 0; block < blocks; block++) {
        Input8& input = static_cast<Input8*>(inputs)[block * stride];
        for (int half = 0; half < 2; half++, row += 32) {
            float sums[4];
            input.scales[half] = round_to_bytes<32>(row, input.values + 32 * half, sums);
            input.corrections[half] = -128 * static_cast<int32_t>(sums[0] + sums[1]);
        }
    }
}

}  // namespace kernels::ISA
