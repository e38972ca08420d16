// The threads that compute one operation together.
#pragma once

#include <cstdint>

namespace kernels {

struct Range {
    int64_t begin, end;
};

// Part `index` of `count` nearly equal parts of [0, total).
inline Range part_of(int64_t total, int64_t index, int64_t count) {
    return {total * index / count, total * (index + 1) / count};
}

// One thread's view of its team. Every member calls a kernel with the same arguments.
struct Team {
    int member, size;
    void* workspace;  // shared by all members, with undefined contents
    void (*barrier)(void*);
    void* barrier_state;

    void wait_for_all() const { barrier(barrier_state); }
    Range my_part_of(int64_t total) const { return part_of(total, member, size); }
};

}  // namespace kernels
