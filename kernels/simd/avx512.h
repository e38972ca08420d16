// AVX-512 F and BW, with or without VNNI. See vectors.h.
#pragma once

// GCC 12 takes its own placeholders for undefined lanes as uninitialised.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace kernels::ISA {

constexpr int LANES = 16;
constexpr int TILE_TOKENS = 8;  // of a product
constexpr int TILE_ROWS = 4;    // of attention
using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));

INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE float max_lane(Floats values) { return _mm512_reduce_max_ps(values); }

INLINE Floats load_halves(const char* source) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(source)));
}

INLINE float load_half(const char* source) {
    uint16_t half = 0;
    std::memcpy(&half, source, sizeof half);
    return _cvtsh_ss(half);
}

INLINE Ints load_bytes(const char* source) {
    return Ints(_mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source))));
}

// Writes the sum of each vector's lanes.
INLINE void store_sums(float* target, Floats a, Floats b, Floats c, Floats d) {
    const __m512 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    const __m512 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    const __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
    const __m256 half = _mm512_castps512_ps256(all + _mm512_shuffle_f32x4(all, all, 0xEE));
    _mm_storeu_ps(target, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}

// The rest serves products.

INLINE Floats low_halves(Ints words) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(words)));
}

INLINE Ints rounded(Floats values) { return Ints(_mm512_cvtps_epi32(values)); }
INLINE Ints max(Ints a, Ints b) { return Ints(_mm512_max_epi32(__m512i(a), __m512i(b))); }
INLINE int32_t max_lane(Ints values) { return _mm512_reduce_max_epi32(__m512i(values)); }

INLINE void store_bytes(int8_t* target, Ints values) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target), _mm512_cvtsepi32_epi8(__m512i(values)));
}

#ifdef __AVX512VNNI__
#define HAS_VNNI
// Adds to each lane the products of its four unsigned and four signed bytes.
INLINE Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
    return Ints(_mm512_dpbusd_epi32(__m512i(sums), __m512i(unsigned_bytes), __m512i(signed_bytes)));
}

// Adds to each lane the products of its two pairs of 16 bits.
INLINE Ints add_short_products(Ints sums, Ints a, Ints b) {
    return Ints(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
#else
// The same, into two sums of 16 bits for each lane.
INLINE Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
    const __m512i products = _mm512_maddubs_epi16(__m512i(unsigned_bytes), __m512i(signed_bytes));
    return Ints(_mm512_add_epi16(__m512i(sums), products));
}

INLINE Ints add_short_products(Ints sums, Ints a, Ints b) {
    return sums + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}
#endif

}  // namespace kernels::ISA
