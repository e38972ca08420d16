// Prints what this machine can do at most in a second: bytes read, products of bytes, and
// products of floats. Compile it with an instruction set's flags, and give it a number of threads.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "../kernels/simd/vectors.h"

using namespace kernels::ISA;

constexpr size_t MEMORY = size_t{1} << 30;
constexpr int TURNS = 10'000'000, CHAINS = 12, AHEAD = 8192, ROUNDS = 9;

template <class Work>
double least_seconds(int threads, Work work) {
    double least = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        const auto start = std::chrono::steady_clock::now();
        std::vector<std::thread> team;
        for (int member = 0; member < threads; member++) team.emplace_back(work, member);
        for (std::thread& member : team) member.join();
        const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        least = std::min(least, taken.count());
    }
    return least;
}

template <class Vector, class Step>
void repeat(Step step) {
    Vector sums[CHAINS] = {}, factor = {};
    for (int turn = 0; turn < TURNS; turn++) {
        UNROLL for (Vector& sum : sums) {
            asm volatile("" : "+v"(factor));
            sum = step(sum, factor);
        }
    }
    UNROLL for (Vector sum : sums) asm volatile("" : : "v"(sum));
}

int main(int, char** arguments) {
    const int threads = std::atoi(arguments[1]);
    const std::vector<char> memory(MEMORY + AHEAD, 1);
    const double reading = least_seconds(threads, [&](int member) {
        const size_t length = MEMORY / threads;
        const char* start = memory.data() + member * length;
        int sum = 0;
        for (size_t at = 0; at < length; at += 64) {
            __builtin_prefetch(start + at + AHEAD);
            sum += start[at];
        }
        asm volatile("" : : "r"(sum));
    });
    const double bytes = least_seconds(threads, [](int) {
        repeat<Ints>([](Ints sum, Ints factor) { return add_byte_products(sum, factor, factor); });
    });
    const double floats = least_seconds(threads, [](int) {
        repeat<Floats>([](Floats sum, Floats factor) { return fma(factor, factor, sum); });
    });
    const double lanes = 1.0 * threads * TURNS * CHAINS * LANES;
    std::printf("%f %f %f\n", MEMORY / reading, 4 * lanes / bytes, lanes / floats);
}
