// Arm's NEON, for attention only. avx512.h says what each function does.
#pragma once

#include <arm_neon.h>

namespace kernels::ISA {

constexpr int LANES = 4;
constexpr int TILE_ROWS = 4;
using Floats = float32x4_t;
using Ints = int32x4_t;

INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE float max_lane(Floats values) { return vmaxvq_f32(values); }

INLINE Floats load_halves(const char* source) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(reinterpret_cast<const uint8_t*>(source))));
}

INLINE float load_half(const char* source) {
    __fp16 half = 0;
    std::memcpy(&half, source, sizeof half);
    return half;
}

INLINE Ints load_bytes(const char* source) {
    int32_t bytes = 0;
    std::memcpy(&bytes, source, sizeof bytes);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(bytes)))));
}

INLINE void store_sums(float* target, Floats a, Floats b, Floats c, Floats d) {
    vst1q_f32(target, vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
}

}  // namespace kernels::ISA
