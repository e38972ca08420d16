// What the property tests share: seeded chance, a team of real threads, and a way to fail.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "../isa.h"
#include "../team.h"

namespace kernels::tests {

class Chance {
  public:
    explicit Chance(unsigned seed) : engine_(seed) {}

    int between(int least, int most) {
        return least + static_cast<int>(engine_() % (most - least + 1));
    }
    bool one_in(int count) { return between(1, count) == 1; }
    float normal() { return normal_(engine_); }

    template <class Value>
    Value one_of(std::initializer_list<Value> values) {
        return values.begin()[between(0, static_cast<int>(values.size()) - 1)];
    }

  private:
    std::mt19937 engine_;
    std::normal_distribution<float> normal_;
};

// Runs `work` on that many threads. The workspace has exactly the given size, and holds junk.
void run_team(int size, size_t workspace_bytes, const std::function<void(const Team&)>& work);

double from_half(uint16_t half);
double half_at(const uint8_t* bytes);
// Of either sign. The exponent is biased by 15, and 0 gives a subnormal.
uint16_t random_half(Chance& chance, int least_exponent, int most_exponent);

void require(bool condition, const char* what);
void require_near(double found, double expected, double tolerance, const char* what);

void check_products(const Isa& isa, Chance& chance);
void check_attention(const Isa& isa, Chance& chance);
void check_cell_groups(Chance& chance);

}  // namespace kernels::tests
