// Rearranges a GGUF file's quantised weights into panels, and reads rows back. See formats.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "formats.h"

namespace kernels {

struct PackedMatrix {
    Format format;
    int64_t rows, columns;
    int panel_rows;
    uint32_t* words;

    const BlockShape& shape() const { return BLOCK_SHAPES[static_cast<int>(format)]; }
    int blocks() const { return static_cast<int>(columns / shape().columns); }
    int64_t panels() const { return (rows + panel_rows - 1) / panel_rows; }
    size_t panel_words() const { return size_t{1} * panel_rows * blocks() * shape().words; }
    size_t file_row_bytes() const { return size_t{1} * blocks() * shape().file_bytes; }
    size_t total_words() const { return panels() * panel_words(); }

    // A mixture's experts lie one after another.
    PackedMatrix expert(int64_t index) const {
        return {format, rows, columns, panel_rows, words + index * total_words()};
    }
};

// `source` has the rows as a GGUF file does. Rows that only fill the last panel are zero.
void pack(const PackedMatrix& matrix, const uint8_t* source);

// Writes the very bytes that the file had.
void unpack_row(const PackedMatrix& matrix, int64_t row, uint8_t* target);

}  // namespace kernels
