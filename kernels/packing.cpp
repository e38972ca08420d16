#include "packing.h"

#include <cstring>

namespace kernels {
namespace {

constexpr int MAX_WORDS = 53;

uint32_t word_at(const uint8_t* bytes) {
    uint32_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

uint32_t half_at(const uint8_t* bytes) { return bytes[0] | bytes[1] << 8; }

// These add bits to bytes that start as zeros.
void add_word(uint8_t* bytes, uint32_t bits) {
    bits |= word_at(bytes);
    std::memcpy(bytes, &bits, sizeof bits);
}

void add_half(uint8_t* bytes, uint32_t bits) {
    bytes[0] |= bits & 0xFF;
    bytes[1] |= bits >> 8 & 0xFF;
}

// Swaps the middle two bytes, so that one shift and mask gives a pair of neighbours as 16 bits
// each.
uint32_t paired(uint32_t word) {
    return (word & 0xFF0000FF) | (word >> 8 & 0xFF00) | (word << 8 & 0xFF0000);
}

// Four words of six-bit bytes fit in three: the fourth is spread over the others' top bits.
void put_sixes(const uint32_t* four, uint32_t* three) {
    for (int i = 0; i < 3; i++) three[i] = four[i] | (four[3] >> 2 * i & each_byte(3)) << 6;
}

uint32_t get_sixes(const uint32_t* three, int index) {
    if (index < 3) return three[index] & each_byte(63);
    uint32_t word = 0;
    for (int i = 0; i < 3; i++) word |= (three[i] >> 6 & each_byte(3)) << 2 * i;
    return word;
}

// Q4_K and Q5_K differ only in the fifth bits.
template <bool FIFTH_BITS>
void pack_with_mins(const uint8_t* block, uint32_t* words) {
    const uint32_t a = word_at(block + 4), b = word_at(block + 8), c = word_at(block + 12);
    const uint32_t scales_and_mins[4] = {
        a & each_byte(63), (c & each_byte(15)) | (a >> 2 & each_byte(48)),
        paired(b & each_byte(63)), paired((c >> 4 & each_byte(15)) | (b >> 2 & each_byte(48)))};
    words[0] = word_at(block);
    put_sixes(scales_and_mins, words + 1);
    words += 4;
    for (int group = 0; group < 8; group++) {
        const uint8_t* nibbles = block + (FIFTH_BITS ? 48 : 16) + group / 2 * 32;
        auto quad = [&](int i) {
            return word_at(nibbles + 4 * i) >> group % 2 * 4 & each_byte(15);
        };
        for (int i = 0; i < 4; i++) *words++ = quad(2 * i) | quad(2 * i + 1) << 4;
        if (FIFTH_BITS) {
            uint32_t bits = 0;
            for (int i = 0; i < 8; i++) {
                bits |= (word_at(block + 16 + 4 * i) >> group & each_byte(1)) << i;
            }
            *words++ = bits;
        }
    }
}

template <bool FIFTH_BITS>
void unpack_with_mins(const uint32_t* words, uint8_t* block) {
    const uint32_t late_scales = get_sixes(words + 1, 1);
    const uint32_t late_mins = paired(get_sixes(words + 1, 3));
    add_word(block, words[0]);
    add_word(block + 4, get_sixes(words + 1, 0) | (late_scales & each_byte(48)) << 2);
    add_word(block + 8, paired(get_sixes(words + 1, 2)) | (late_mins & each_byte(48)) << 2);
    add_word(block + 12, (late_scales & each_byte(15)) | (late_mins & each_byte(15)) << 4);
    for (int group = 0; group < 8; group++) {
        const uint32_t* own = words + 4 + group * (FIFTH_BITS ? 5 : 4);
        uint8_t* nibbles = block + (FIFTH_BITS ? 48 : 16) + group / 2 * 32;
        for (int i = 0; i < 8; i++) {
            add_word(nibbles + 4 * i, (own[i / 2] >> i % 2 * 4 & each_byte(15)) << group % 2 * 4);
            if (FIFTH_BITS) add_word(block + 16 + 4 * i, (own[4] >> i & each_byte(1)) << group);
        }
    }
}

// Where a Q6_K block has the low four and the high two bits of a group of 16 columns.
struct SixBitPlaces {
    int low, low_shift, high, high_shift;
};

constexpr SixBitPlaces places_of(int group) {
    const int half = group / 8, quarter = group / 2 % 4, column = group % 2 * 16;
    return {64 * half + quarter % 2 * 32 + column, quarter / 2 * 4, 128 + 32 * half + column,
            2 * quarter};
}

void pack_q6_k(const uint8_t* block, uint32_t* words) {
    words[0] = half_at(block + 208);
    for (int i = 0; i < 4; i++) words[1 + i] = paired(word_at(block + 192 + 4 * i));
    for (int group = 0; group < 16; group++) {
        const SixBitPlaces at = places_of(group);
        uint32_t quads[4];
        for (int i = 0; i < 4; i++) {
            quads[i] = (word_at(block + at.low + 4 * i) >> at.low_shift & each_byte(15)) |
                       (word_at(block + at.high + 4 * i) >> at.high_shift & each_byte(3)) << 4;
        }
        put_sixes(quads, words + 5 + 3 * group);
    }
}

void unpack_q6_k(const uint32_t* words, uint8_t* block) {
    add_half(block + 208, words[0]);
    for (int i = 0; i < 4; i++) add_word(block + 192 + 4 * i, paired(words[1 + i]));
    for (int group = 0; group < 16; group++) {
        const SixBitPlaces at = places_of(group);
        for (int i = 0; i < 4; i++) {
            const uint32_t quad = get_sixes(words + 5 + 3 * group, i);
            add_word(block + at.low + 4 * i, (quad & each_byte(15)) << at.low_shift);
            add_word(block + at.high + 4 * i, (quad >> 4 & each_byte(3)) << at.high_shift);
        }
    }
}

void pack_q8_0(const uint8_t* block, uint32_t* words) {
    words[0] = half_at(block) | half_at(block + 34) << 16;
    for (int i = 0; i < 16; i++) {
        words[1 + i] = word_at(block + i / 8 * 34 + 2 + i % 8 * 4) ^ each_byte(128);
    }
}

void unpack_q8_0(const uint32_t* words, uint8_t* block) {
    add_half(block, words[0]);
    add_half(block + 34, words[0] >> 16);
    for (int i = 0; i < 16; i++) {
        add_word(block + i / 8 * 34 + 2 + i % 8 * 4, words[1 + i] ^ each_byte(128));
    }
}

struct Codec {
    void (*pack)(const uint8_t* block, uint32_t* words);
    void (*unpack)(const uint32_t* words, uint8_t* block);
};
constexpr Codec CODECS[FORMAT_COUNT] = {{pack_with_mins<false>, unpack_with_mins<false>},
                                        {pack_with_mins<true>, unpack_with_mins<true>},
                                        {pack_q6_k, unpack_q6_k},
                                        {pack_q8_0, unpack_q8_0}};

}  // namespace

void pack(const PackedMatrix& matrix, const uint8_t* source) {
    const BlockShape shape = matrix.shape();
    const int blocks = matrix.blocks(), panel_rows = matrix.panel_rows;
    const Codec& codec = CODECS[static_cast<int>(matrix.format)];
    uint32_t* target = matrix.words;
    for (int64_t first_row = 0; first_row < matrix.rows; first_row += panel_rows) {
        for (int block = 0; block < blocks; block++, target += shape.words * panel_rows) {
            for (int lane = 0; lane < panel_rows; lane++) {
                const int64_t row = first_row + lane;
                uint32_t words[MAX_WORDS] = {};
                if (row < matrix.rows) {
                    codec.pack(source + (row * blocks + block) * shape.file_bytes, words);
                }
                for (int i = 0; i < shape.words; i++) target[i * panel_rows + lane] = words[i];
            }
        }
    }
}

void unpack_row(const PackedMatrix& matrix, int64_t row, uint8_t* target) {
    const BlockShape shape = matrix.shape();
    const int panel_rows = matrix.panel_rows;
    const uint32_t* panel = matrix.words + row / panel_rows * matrix.panel_words();
    std::memset(target, 0, matrix.file_row_bytes());
    for (int block = 0; block < matrix.blocks(); block++) {
        uint32_t words[MAX_WORDS];
        for (int i = 0; i < shape.words; i++) {
            words[i] = panel[(block * shape.words + i) * panel_rows + row % panel_rows];
        }
        CODECS[static_cast<int>(matrix.format)].unpack(words, target + block * shape.file_bytes);
    }
}

}  // namespace kernels
