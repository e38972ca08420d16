// AVX2 with FMA and F16C, and with or without VNNI. avx512.h says what each function does.
#pragma once

#include <immintrin.h>

namespace kernels::ISA {

constexpr int LANES = 8;
constexpr int TILE_TOKENS = 4;
constexpr int TILE_ROWS = 3;
using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }

INLINE float max_lane(Floats values) {
    __m128 top = _mm_max_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    top = _mm_max_ps(top, _mm_movehl_ps(top, top));
    return _mm_cvtss_f32(_mm_max_ss(top, _mm_movehdup_ps(top)));
}

INLINE Floats load_halves(const char* source) {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
}

INLINE float load_half(const char* source) {
    uint16_t half = 0;
    std::memcpy(&half, source, sizeof half);
    return _cvtsh_ss(half);
}

INLINE Ints load_bytes(const char* source) {
    return Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(source)));
}

INLINE void store_sums(float* target, Floats a, Floats b, Floats c, Floats d) {
    const __m256 ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
    const __m256 cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
    const __m256 all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE);
    _mm_storeu_ps(target, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
}

// The rest serves products.

INLINE __m128i low_lanes(Ints values) { return _mm256_castsi256_si128(__m256i(values)); }
INLINE __m128i high_lanes(Ints values) { return _mm256_extracti128_si256(__m256i(values), 1); }

INLINE Floats low_halves(Ints words) {
    words &= 0xFFFF;
    return _mm256_cvtph_ps(_mm_packus_epi32(low_lanes(words), high_lanes(words)));
}

INLINE Ints rounded(Floats values) { return Ints(_mm256_cvtps_epi32(values)); }
INLINE Ints max(Ints a, Ints b) { return Ints(_mm256_max_epi32(__m256i(a), __m256i(b))); }

INLINE int32_t max_lane(Ints values) {
    __m128i top = _mm_max_epi32(low_lanes(values), high_lanes(values));
    top = _mm_max_epi32(top, _mm_shuffle_epi32(top, 0x4E));
    return _mm_cvtsi128_si32(_mm_max_epi32(top, _mm_shuffle_epi32(top, 0xB1)));
}

INLINE void store_bytes(int8_t* target, Ints values) {
    const __m128i shorts = _mm_packs_epi32(low_lanes(values), high_lanes(values));
    _mm_storeu_si64(target, _mm_packs_epi16(shorts, shorts));
}

#ifdef __AVXVNNI__
#define HAS_VNNI
INLINE Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
    return Ints(
        _mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(unsigned_bytes), __m256i(signed_bytes)));
}

INLINE Ints add_short_products(Ints sums, Ints a, Ints b) {
    return Ints(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(a), __m256i(b)));
}
#else
INLINE Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
    const __m256i products = _mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes));
    return Ints(_mm256_add_epi16(__m256i(sums), products));
}

INLINE Ints add_short_products(Ints sums, Ints a, Ints b) {
    return sums + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}
#endif

}  // namespace kernels::ISA
