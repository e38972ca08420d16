// Compiled once for each instruction set, with that set's flags and its name as ISA.
//
// Nothing here may use the standard library's templates: the linker keeps one copy of each, and a
// copy with this file's instructions would crash an older CPU.
#include "../isa.h"
#include "attend.h"
#ifdef __x86_64__
#include "multiply.h"
#include "quantize.h"
#endif

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)
#define JOIN(prefix, name) prefix##name
#define TABLE_OF(name) JOIN(isa_, name)

namespace kernels {

extern const Isa TABLE_OF(ISA) = {
    NAME_OF(ISA),
#ifdef __x86_64__
    ISA::PANEL_ROWS,
    ISA::TILE_TOKENS,
    {
        {ISA::quantize_k, ISA::multiply_panel<Format::Q4_K, ISA::Q4K, InputK>},
        {ISA::quantize_k, ISA::multiply_panel<Format::Q5_K, ISA::Q5K, InputK>},
        {ISA::quantize_k, ISA::multiply_panel<Format::Q6_K, ISA::Q6K, InputK>},
        {ISA::quantize_8, ISA::multiply_panel<Format::Q8_0, ISA::Q8, Input8>},
    },
#else
    0,
    0,
    {},
#endif
    ISA::attend,
};

}  // namespace kernels
