"""Holds kernels/ggml_abi.h against the pinned llama.cpp.

Its wheel has only the public headers. The private structs are checked through public functions
that read them, and the hook's classes by the operations in test_operations.py.
"""

import subprocess
from pathlib import Path

import llama_cpp

from build_kernels import FOLDER

PACKAGE = Path(llama_cpp.__file__).parent
TENSOR = "type buffer ne nb op op_params flags src view_src view_offs data name extra"
TRAITS = "blck_size type_size to_float"
TYPES = "F32 F16 Q8_0 Q4_K Q5_K Q6_K I32"
OPERATIONS = "MUL_MAT MUL_MAT_ID CPY GET_ROWS FLASH_ATTN_EXT"
PROGRAM = """
#include <ggml-backend.h>
#include <cassert>
#include <string>
#include "formats.h"
#include "ggml_abi.h"
using namespace kernels::ggml;

int main() {
    assert(std::string(ggml_version()) == VERSION);
    int index = 0;
    for (ggml_type type : {GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K, GGML_TYPE_Q8_0}) {
        const kernels::BlockShape shape = kernels::BLOCK_SHAPES[index++];
        assert(ggml_row_size(type, shape.columns) == size_t(shape.file_bytes));
    }

    BufferType own = *reinterpret_cast<BufferType*>(ggml_backend_cpu_buffer_type());
    auto* as_theirs = reinterpret_cast<ggml_backend_buffer_type_t>(&own);
    own.get_name = [](BufferType*) { return "own"; };
    own.get_alignment = [](BufferType*) { return size_t{128}; };
    own.get_alloc_size = [](BufferType*, const Tensor*) { return size_t{4096}; };
    own.is_host = nullptr;
    own.device = &index;
    ggml_context* context = ggml_init({1 << 20, nullptr, true});
    ggml_tensor* weights = ggml_new_tensor_2d(context, GGML_TYPE_Q8_0, 32, 1);
    assert(std::string(ggml_backend_buft_name(as_theirs)) == "own");
    assert(ggml_backend_buft_get_alignment(as_theirs) == 128);
    assert(ggml_backend_buft_get_alloc_size(as_theirs, weights) == 4096);
    assert(!ggml_backend_buft_is_host(as_theirs));
    assert(static_cast<void*>(ggml_backend_buft_get_device(as_theirs)) == &index);

    // A batched copy would go around `set_tensor`, and leave weights unpacked.
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(as_theirs, 64);
    const Buffer& seen = *reinterpret_cast<Buffer*>(buffer);
    assert(seen.buft == &own);
    assert(seen.set_tensor && seen.get_tensor && seen.cpy_tensor && !seen.init_tensor);
    assert(!seen.set_tensor_2d && !seen.set_tensor_n && !seen.get_tensor_n && !seen.cpy_tensor_n);

    ggml_tensor* queries = ggml_new_tensor_3d(context, GGML_TYPE_F32, 16, 1, 1);
    ggml_tensor* keys = ggml_new_tensor_3d(context, GGML_TYPE_F16, 16, 4, 1);
    ggml_tensor* mask = ggml_new_tensor_2d(context, GGML_TYPE_F16, 2, 1);
    ggml_tensor* lists = ggml_new_tensor_2d(context, GGML_TYPE_I32, 2, 1);
    ggml_tensor* sinks = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1);
    ggml_tensor* op = ggml_flash_attn_ext_rows(context, queries, keys, keys, mask, lists, 2, 3, 4);
    ggml_flash_attn_ext_add_sinks(op, sinks);
    assert(op->src[3] == mask && op->src[4] == sinks && op->src[5] == lists);
    const float* params = reinterpret_cast<float*>(op->op_params);
    assert(params[0] == 2 && params[1] == 3 && params[2] == 4);
}
"""


def same_offsets(ours, theirs, fields):
    return [f"offsetof({ours}, {name}) == offsetof({theirs}, {name})" for name in fields.split()]


def test_the_declarations_are_those_of_the_pinned_version(tmp_path):
    facts = [
        "sizeof(Tensor) == sizeof(ggml_tensor)",
        "GGML_BACKEND_DEVICE_TYPE_CPU == 0 && GGML_STATUS_SUCCESS == 0",
        *same_offsets("Tensor", "ggml_tensor", TENSOR),
        *same_offsets("TypeTraits", "ggml_type_traits", TRAITS),
        *(f"int(Type::{name}) == GGML_TYPE_{name}" for name in TYPES.split()),
        *(f"int(Op::{name}) == GGML_OP_{name}" for name in OPERATIONS.split()),
    ]
    source = tmp_path / "abi.cpp"
    source.write_text(PROGRAM + "".join(f"static_assert({fact});\n" for fact in facts))
    headers = [f"-I{FOLDER}", f"-I{PACKAGE.parent}/include"]
    libraries = [f"-L{PACKAGE}/lib", f"-Wl,-rpath,{PACKAGE}/lib", "-lggml-base"]
    command = ["c++", "-std=c++17", *headers, source, *libraries, "-o", tmp_path / "abi"]
    for step in (command, [tmp_path / "abi"]):
        done = subprocess.run(step, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
