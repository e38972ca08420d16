// Vector types for the instruction set that this file is compiled for. Operators work on them as
// on numbers. The headers below supply what operators cannot express, under the same names.
#pragma once

#include <cstdint>
#include <cstring>

#define INLINE inline __attribute__((always_inline))
// Tiles stay in registers only when their loops are unrolled. Sanitizers would take minutes on
// that.
#define NO_UNROLL _Pragma("GCC unroll 1")
#ifdef __SANITIZE_ADDRESS__
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

#if defined(__AVX512BW__)
#include "avx512.h"
#elif defined(__AVX2__)
#include "avx2.h"
#else
#include "neon.h"
#endif

namespace kernels::ISA {

using Words = uint32_t __attribute__((vector_size(4 * LANES)));
using Shorts = int16_t __attribute__((vector_size(4 * LANES)));

// memcpy would do as well, but GCC then shuffles a loop's vectors between registers.
template <class Value>
struct __attribute__((packed, may_alias)) Unaligned {
    Value value;
};

template <class Value>
INLINE Value load(const void* source) {
    return static_cast<const Unaligned<Value>*>(source)->value;
}

template <class Value>
INLINE void store(void* target, Value value) {
    static_cast<Unaligned<Value>*>(target)->value = value;
}

INLINE Floats broadcast(float value) { return value - Floats{}; }
INLINE Ints broadcast_word(const void* source) { return load<int32_t>(source) + Ints{}; }
INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
INLINE int least(int a, int b) { return a < b ? a : b; }

}  // namespace kernels::ISA
