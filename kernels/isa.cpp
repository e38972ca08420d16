// Finds which instruction sets this CPU has.
#include "isa.h"

#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace kernels {

extern const Isa isa_avx512_vnni, isa_avx512, isa_avx_vnni, isa_avx2, isa_neon;

namespace {

#ifdef __x86_64__
// Older compilers have no name for these two in __builtin_cpu_supports.
bool has_f16c() {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

bool has_avx_vnni() {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & (1 << 4));
}

std::vector<const Isa*> find_supported() {
    if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c())) return {};
    std::vector<const Isa*> found;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")) {
        if (__builtin_cpu_supports("avx512vnni")) found.push_back(&isa_avx512_vnni);
        found.push_back(&isa_avx512);
    }
#ifndef WITHOUT_AVX_VNNI
    if (has_avx_vnni()) found.push_back(&isa_avx_vnni);
#endif
    found.push_back(&isa_avx2);
    return found;
}
#else
std::vector<const Isa*> find_supported() { return {&isa_neon}; }
#endif

}  // namespace

const Isa* supported_isa(int rank) {
    static const std::vector<const Isa*> supported = find_supported();
    return rank >= 0 && rank < static_cast<int>(supported.size()) ? supported[rank] : nullptr;
}

}  // namespace kernels
