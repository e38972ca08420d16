// Usage: kernel_tests products|attention|cell_groups FIRST_SEED SEEDS
// It runs a random case for each seed on each instruction set, and prints the sets' names.
#include "harness.h"

#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace kernels::tests {
namespace {

class Barrier {
  public:
    explicit Barrier(int size) : size_(size) {}

    void wait() {
        std::unique_lock lock(mutex_);
        const int round = arrivals_++ / size_;
        if (arrivals_ % size_ == 0) released_.notify_all();
        released_.wait(lock, [&] { return arrivals_ / size_ > round; });
    }

  private:
    const int size_;
    int arrivals_ = 0;
    std::mutex mutex_;
    std::condition_variable released_;
};

}  // namespace

void run_team(int size, size_t workspace_bytes, const std::function<void(const Team&)>& work) {
    Barrier barrier(size);
    std::vector<char> workspace(workspace_bytes, '\x7F');
    const auto wait = [](void* state) { static_cast<Barrier*>(state)->wait(); };
    std::vector<std::thread> others;
    for (int member = 1; member < size; member++) {
        others.emplace_back(work, Team{member, size, workspace.data(), wait, &barrier});
    }
    work({0, size, workspace.data(), wait, &barrier});  // its scratch lasts from case to case
    for (std::thread& other : others) other.join();
}

double from_half(uint16_t half) {
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    double size = exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return half >> 15 ? -size : size;
}

double half_at(const uint8_t* bytes) { return from_half(bytes[0] | bytes[1] << 8); }

uint16_t random_half(Chance& chance, int least_exponent, int most_exponent) {
    const int sign = chance.between(0, 1), exponent = chance.between(least_exponent, most_exponent);
    return sign << 15 | exponent << 10 | chance.between(0, 1023);
}

void require(bool condition, const char* what) {
    if (!condition) throw std::logic_error(what);
}

void require_near(double found, double expected, double tolerance, const char* what) {
    if (std::fabs(found - expected) <= tolerance) return;
    char text[200];
    std::snprintf(text, sizeof text, "%s: %g is not within %g of %g", what, found, tolerance,
                  expected);
    throw std::logic_error(text);
}

}  // namespace kernels::tests

int main(int count, char** arguments) {
    using namespace kernels;
    if (count != 4) return 2;
    const std::string subject = arguments[1];
    const int first = std::stoi(arguments[2]), end = first + std::stoi(arguments[3]);
    for (int rank = 0; const Isa* isa = supported_isa(rank); rank++) {
        for (int seed = first; seed < end; seed++) {
            tests::Chance chance(seed);
            try {
                if (subject == "products") {
                    tests::check_products(*isa, chance);
                } else if (subject == "attention") {
                    tests::check_attention(*isa, chance);
                } else {
                    tests::check_cell_groups(chance);
                }
            } catch (const std::logic_error& error) {
                std::fprintf(stderr, "%s, seed %d: %s\n", isa->name, seed, error.what());
                return 1;
            }
        }
        std::printf("%s\n", isa->name);
    }
}
