// How weights and inputs lie in memory for the products.
//
// A matrix is cut into panels of `Isa::panel_rows` rows. Each row is a list of 32-bit words, and a
// panel interleaves its rows word by word. One vector load thus gives the same word of many rows,
// each lane computes one output, and no sum crosses lanes. A "quad" is four neighbouring columns.
//
// The words of one block of a row:
//   Q4_K  d|dmin, 3 words of scales and mins, then for each 32 columns 4 words of nibbles
//   Q5_K  the same, with a word of fifth bits after each 4 words of nibbles
//   Q6_K  d, 4 words of scales, then for each 16 columns 3 words of six-bit values
//   Q8_0  d|d, then 16 quads, each value plus 128. This is two of GGUF's blocks.
#pragma once

#include <cstdint>

namespace kernels {

enum class Format { Q4_K, Q5_K, Q6_K, Q8_0 };
constexpr int FORMAT_COUNT = 4;

// Static, so that each instruction set keeps its own copy.
static constexpr uint32_t each_byte(uint32_t byte) { return byte * 0x01010101U; }

struct BlockShape {
    int columns;
    int words;       // packed
    int file_bytes;  // in a GGUF file
};
constexpr BlockShape BLOCK_SHAPES[FORMAT_COUNT] = {
    {256, 36, 144}, {256, 44, 176}, {256, 53, 210}, {64, 17, 68}};

// One token's block of columns, for the K formats. It is rounded as llama.cpp's Q8_K is.
struct alignas(64) InputK {
    int8_t values[256];
    int16_t sums_of_16[16];
    int16_t sums_of_32[8];
    float scale;
};

// The same for Q8_0, with a scale for each 32 columns.
struct alignas(16) Input8 {
    int8_t values[64];
    float scales[2];
    int32_t corrections[2];  // they take back the 128 that packing adds to each weight
};

}  // namespace kernels
