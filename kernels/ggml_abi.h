// The part of ggml's binary interface that ggml_hook.cpp relies on.
//
// It is declared here so that the kernels build in seconds, with no llama.cpp at hand, and since
// its wheel lacks the private headers. tests/kernels/test_ggml_abi.py holds it against the pinned
// version, and `install` refuses any other.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kernels::ggml {

constexpr const char* VERSION = "1.0.0";

enum class Type : int { F32 = 0, F16 = 1, Q8_0 = 8, Q4_K = 12, Q5_K = 13, Q6_K = 14, I32 = 26 };
enum class Op : int { MUL_MAT = 28, MUL_MAT_ID = 29, CPY = 33, GET_ROWS = 39, FLASH_ATTN_EXT = 71 };

struct Buffer;

struct Tensor {
    Type type;
    Buffer* buffer;
    int64_t ne[4];  // elements, the innermost dimension first
    size_t nb[4];   // strides in bytes
    Op op;
    int32_t op_params[16];
    int32_t flags;
    Tensor* src[10];
    Tensor* view_src;
    size_t view_offs;
    char* data;
    char name[64];
    const void* extra;
    char padding[8];
};

struct TypeTraits {
    const char* type_name;
    int64_t blck_size, blck_size_interleave;
    size_t type_size;
    bool is_quantized;
    void (*to_float)(const void* blocks, float* floats, int64_t count);
};

// The rest is private to ggml: ggml-backend-impl.h, ggml-cpu-impl.h and ggml-cpu/traits.h.

struct ComputeParams {
    int ith, nth;
    size_t wsize;
    void* wdata;
    void* threadpool;
    bool use_ref;
};

class TensorTraits {
  public:
    virtual ~TensorTraits() = default;
    virtual bool work_size(int threads, const Tensor* op, size_t& size) = 0;
    virtual bool compute_forward(ComputeParams* params, Tensor* op) = 0;
};

class Accelerator {
  public:
    virtual ~Accelerator() = default;
    virtual bool supports_op(void* device, const Tensor* op) = 0;
    virtual TensorTraits* get_tensor_traits(const Tensor* op) = 0;
};

struct BufferType {
    const char* (*get_name)(BufferType*);
    Buffer* (*alloc_buffer)(BufferType*, size_t size);
    void* alloc_buffer_n;
    size_t (*get_alignment)(BufferType*);
    void* get_max_size;
    size_t (*get_alloc_size)(BufferType*, const Tensor*);
    void* get_alloc_size_n;
    void* is_host;
    void* device;
    Accelerator* context;
};

struct Buffer {
    void* free_buffer;
    void* get_base;
    int (*init_tensor)(Buffer*, Tensor*);
    void* memset_tensor;
    void (*set_tensor)(Buffer*, Tensor*, const void* data, size_t offset, size_t size);
    void (*get_tensor)(Buffer*, const Tensor*, void* data, size_t offset, size_t size);
    void* set_tensor_2d;
    void* get_tensor_2d;
    void* cpy_tensor;
    void* clear;
    void* reset;
    void* set_tensor_n;
    void* get_tensor_n;
    void* cpy_tensor_n;
    BufferType* buft;
};

}  // namespace kernels::ggml
