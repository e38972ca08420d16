// Offers the kernels to ggml's CPU backend, as an accelerator with a buffer type of its own.
// Weights that are loaded into that type are packed on the way. ggml computes whatever we decline.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "attention.h"
#include "ggml_abi.h"
#include "products.h"

namespace kernels {
namespace {

using ggml::Op;
using ggml::Tensor;
using ggml::Type;

struct {
    std::vector<ggml::BufferType*>& (*accelerators)();
    ggml::BufferType* (*cpu_buffer_type)();
    ggml::Buffer* (*alloc_buffer)(ggml::BufferType*, size_t);
    void* (*device_by_type)(int);
    void (*barrier)(void*);
    const ggml::TypeTraits* (*type_traits)(Type);
    void (*to_halves)(const float*, uint16_t*, int64_t count);
    const char* (*op_name)(Op);
    const char* (*version)();
} library;

ggml::BufferType packed_type;

// Null leaves that work to ggml. A packed tensor keeps its instruction set in `extra`.
std::atomic<const Isa*> attention_isa, packing_isa;
std::atomic<bool> packs_embeddings;
std::atomic<int64_t> operations;

std::optional<Format> format_of(const Tensor& weights) {
    switch (weights.type) {
        case Type::Q4_K: return Format::Q4_K;
        case Type::Q5_K: return Format::Q5_K;
        case Type::Q6_K: return Format::Q6_K;
        case Type::Q8_0: return weights.ne[0] % 64 ? std::nullopt : std::optional(Format::Q8_0);
        default: return std::nullopt;
    }
}

const Isa* isa_of(const Tensor& weights) {
    return weights.extra ? static_cast<const Isa*>(weights.extra) : packing_isa.load();
}

PackedMatrix matrix_of(const Tensor& weights) {
    return {format_of(weights).value(), weights.ne[1], weights.ne[0], isa_of(weights)->panel_rows,
            reinterpret_cast<uint32_t*>(weights.data)};
}

bool is_packed(const Tensor* tensor) {
    return tensor && tensor->buffer && tensor->buffer->buft == &packed_type;
}

template <class Value>
Value* at(const Tensor& tensor, int64_t i0, int64_t i1, int64_t i2 = 0, int64_t i3 = 0) {
    const size_t* nb = tensor.nb;
    return reinterpret_cast<Value*>(tensor.data + i0 * nb[0] + i1 * nb[1] + i2 * nb[2] +
                                    i3 * nb[3]);
}

// The buffer type.

// Where ggml has no way to hear of an error, and would go on to compute nonsense.
[[noreturn]] void fail(const Tensor& tensor, const char* problem) {
    std::fprintf(stderr, "%s %s. Set cpu_kernels to false.\n", tensor.name, problem);
    std::abort();
}

size_t packed_size(ggml::BufferType*, const Tensor* weights) {
    return matrix_of(*weights).total_words() * sizeof(uint32_t) * weights->ne[2];
}

void write_packed(ggml::Buffer*, Tensor* weights, const void* data, size_t offset, size_t size) {
    if (offset != 0 || size != weights->nb[3]) fail(*weights, "can only be packed whole");
    for (int64_t expert = 0; expert < weights->ne[2]; expert++) {
        const auto* source = static_cast<const uint8_t*>(data) + expert * weights->nb[2];
        pack(matrix_of(*weights).expert(expert), source);
    }
}

void read_packed(ggml::Buffer*, const Tensor* weights, void* data, size_t offset, size_t size) {
    const PackedMatrix matrix = matrix_of(*weights);
    std::vector<uint8_t> bytes(matrix.file_row_bytes());
    for (size_t done = 0; done < size;) {
        const auto row = static_cast<int64_t>((offset + done) / bytes.size());
        const size_t skipped = (offset + done) % bytes.size();
        const size_t count = std::min(bytes.size() - skipped, size - done);
        unpack_row(matrix.expert(row / matrix.rows), row % matrix.rows, bytes.data());
        std::memcpy(static_cast<uint8_t*>(data) + done, &bytes[skipped], count);
        done += count;
    }
}

ggml::Buffer* allocate(ggml::BufferType*, size_t size) {
    ggml::Buffer* buffer = library.alloc_buffer(library.cpu_buffer_type(), size);
    if (!buffer) return nullptr;
    buffer->buft = &packed_type;
    buffer->init_tensor = [](ggml::Buffer*, Tensor* weights) {
        if (weights->view_src) fail(*weights, "is a view of packed weights");
        weights->extra = isa_of(*weights);
        return 0;
    };
    buffer->set_tensor = write_packed;
    buffer->get_tensor = read_packed;
    buffer->cpy_tensor = nullptr;
    return buffer;
}

// The operations.

void compute_product(const Tensor& op, const Team& team) {
    const Tensor &weights = *op.src[0], &inputs = *op.src[1], *experts = op.src[2];
    thread_local std::vector<ProductRow> rows;
    rows.clear();
    for (int64_t i3 = 0; i3 < op.ne[3]; i3++) {
        for (int64_t i2 = 0; i2 < op.ne[2]; i2++) {
            for (int64_t i1 = 0; i1 < op.ne[1]; i1++) {  // a token's experts may share one input
                rows.push_back({at<float>(inputs, 0, i1 % inputs.ne[1], i2, i3),
                                at<float>(op, 0, i1, i2, i3),
                                experts ? *at<int32_t>(*experts, i1, i2) : 0});
            }
        }
    }
    multiply(*isa_of(weights), matrix_of(weights), rows, team);
}

void look_up_rows(const Tensor& op, const Team& team) {
    const PackedMatrix matrix = matrix_of(*op.src[0]);
    std::vector<uint8_t> bytes(matrix.file_row_bytes());
    const Range mine = team.my_part_of(op.ne[1]);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        unpack_row(matrix, *at<int32_t>(*op.src[1], i, 0), bytes.data());
        library.type_traits(op.src[0]->type)->to_float(bytes.data(), at<float>(op, 0, i), op.ne[0]);
    }
}

// An encoder's keys and values are padded to 256 cells and cast in each layer. ggml casts them one
// value at a time, which takes a fifth of a short text's pass.
bool is_cast_to_halves(const Tensor& op) {
    const Tensor& floats = *op.src[0];
    const bool is_cast = op.src[1] == &op;  // any other copy may reshape or scatter
    return is_cast && op.type == Type::F16 && floats.type == Type::F32 &&
           floats.nb[0] == sizeof(float);
}

void cast_to_halves(const Tensor& op, const Team& team) {
    const Range mine = team.my_part_of(op.ne[1]);
    for (int64_t i3 = 0; i3 < op.ne[3]; i3++) {
        for (int64_t i2 = 0; i2 < op.ne[2]; i2++) {
            for (int64_t i1 = mine.begin; i1 < mine.end; i1++) {
                library.to_halves(at<float>(*op.src[0], 0, i1, i2, i3),
                                  at<uint16_t>(op, 0, i1, i2, i3), op.ne[0]);
            }
        }
    }
}

struct AttentionParams {
    float scale, max_bias, logit_softcap;
};

AttentionParams params_of(const Tensor& op) {
    AttentionParams params;
    std::memcpy(&params, op.op_params, sizeof params);
    return params;
}

bool supports_cells(const Tensor& cells) {
    return (cells.type == Type::F16 || cells.type == Type::Q8_0) && cells.ne[3] == 1 &&
           supports_head_size(static_cast<int>(cells.ne[0]));
}

bool supports_attention(const Tensor& op) {
    const Tensor &queries = *op.src[0], &keys = *op.src[1], &values = *op.src[2];
    const Tensor *mask = op.src[3], *sinks = op.src[4];
    const bool has_plain_scores = !params_of(op).max_bias && !params_of(op).logit_softcap && !sinks;
    const bool has_plain_mask = !mask || (mask->ne[2] == 1 && mask->ne[3] == queries.ne[3]);
    return has_plain_scores && has_plain_mask && queries.type == Type::F32 &&
           supports_cells(keys) && supports_cells(values) && keys.ne[2] == values.ne[2];
}

CellArray cells_of(const Tensor& cells) {
    const CellType type = cells.type == Type::F16 ? CellType::F16 : CellType::Q8_0;
    return {cells.data, type, static_cast<int>(cells.ne[0]), cells.nb[1], cells.nb[2]};
}

Attention attention_of(const Tensor& op) {
    const Tensor &queries = *op.src[0], &keys = *op.src[1];
    Attention attention = {};
    attention.queries = queries.data;
    attention.query_token_stride = queries.nb[1];
    attention.query_head_stride = queries.nb[2];
    attention.query_slice_stride = queries.nb[3];
    attention.tokens = static_cast<int>(queries.ne[1] * queries.ne[3]);
    attention.query_heads = static_cast<int>(queries.ne[2]);
    attention.cell_heads = static_cast<int>(keys.ne[2]);
    attention.keys = cells_of(keys);
    attention.values = cells_of(*op.src[2]);
    attention.scale = params_of(op).scale;
    attention.output = reinterpret_cast<float*>(op.data);

    Mask& mask = attention.mask;
    mask.entries = mask.pool_cells = static_cast<int>(keys.ne[1]);
    mask.slice_tokens = static_cast<int>(queries.ne[1]);
    if (const Tensor* halves = op.src[3]) {
        mask.halves = halves->data;
        mask.token_stride = halves->nb[1];
        mask.slice_stride = halves->nb[3];
    }
    if (const Tensor* lists = op.src[5]) {
        mask.cell_lists = lists->data;
        mask.list_stride = lists->nb[1];
        mask.entries = static_cast<int>(lists->ne[0]);
    }
    return attention;
}

class Hook : public ggml::Accelerator, public ggml::TensorTraits {
  public:
    // The loader also asks this, of each weight's usual operation, to choose its buffer type.
    bool supports_op(void*, const Tensor* op) override {
        const Tensor* weights = op->src[0];
        if (!is_packed(weights) || weights->view_src || weights->ne[3] != 1) return false;
        if (!isa_of(*weights) || !format_of(*weights)) return false;
        switch (op->op) {
            case Op::MUL_MAT: return weights->ne[2] == 1 && op->src[1]->type == Type::F32;
            case Op::MUL_MAT_ID: return op->src[1]->type == Type::F32;
            // Rows can be looked up in whatever is packed. The only table to pack for that is the
            // embeddings, which a tied model also multiplies by. Some graphs take views of others.
            case Op::GET_ROWS:
                if (weights->extra) return weights->ne[2] == 1;
                return packs_embeddings && std::string_view(weights->name) == "token_embd.weight";
            default: return false;
        }
    }

    TensorTraits* get_tensor_traits(const Tensor* op) override {
        if (op->op == Op::FLASH_ATTN_EXT) {
            return attention_isa && supports_attention(*op) ? this : nullptr;
        }
        if (op->op == Op::CPY) return attention_isa && is_cast_to_halves(*op) ? this : nullptr;
        return supports_op(nullptr, op) ? this : nullptr;
    }

    // Attention keeps ggml's own size, which is larger, and which ggml needs if we decline late.
    bool work_size(int threads, const Tensor* op, size_t& size) override {
        if (op->op != Op::MUL_MAT && op->op != Op::MUL_MAT_ID) return false;
        size =
            product_workspace(matrix_of(*op->src[0]), op->ne[1] * op->ne[2] * op->ne[3], threads);
        return true;
    }

    bool compute_forward(ggml::ComputeParams* params, Tensor* op) override {
        const Team team = {params->ith, params->nth, params->wdata, library.barrier,
                           params->threadpool};
        if (op->op == Op::FLASH_ATTN_EXT) {
            if (params->wsize < attention_workspace(team.size)) return false;
            if (!attend(*attention_isa, attention_of(*op), team)) return false;
        } else if (op->op == Op::CPY) {
            cast_to_halves(*op, team);
        } else if (op->op == Op::GET_ROWS) {
            look_up_rows(*op, team);
        } else {
            compute_product(*op, team);
        }
        if (team.member == 0) operations.fetch_add(1, std::memory_order_relaxed);
        return true;
    }
};

template <class Function>
bool find(void* handle, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    return function != nullptr;
}

bool find_functions(void* handle) {
    return find(handle, "_Z39ggml_backend_cpu_get_extra_buffer_typesv", library.accelerators) &&
           find(handle, "ggml_backend_cpu_buffer_type", library.cpu_buffer_type) &&
           find(handle, "ggml_backend_buft_alloc_buffer", library.alloc_buffer) &&
           find(handle, "ggml_backend_dev_by_type", library.device_by_type) &&
           find(handle, "ggml_barrier", library.barrier) &&
           find(handle, "ggml_get_type_traits", library.type_traits) &&
           find(handle, "ggml_cpu_fp32_to_fp16", library.to_halves) &&
           find(handle, "ggml_op_name", library.op_name) &&
           find(handle, "ggml_version", library.version);
}

bool is_pinned_version() {
    using Text = std::string_view;
    return Text(library.version()) == ggml::VERSION &&
           Text(library.op_name(Op::MUL_MAT)) == "MUL_MAT" &&
           Text(library.op_name(Op::MUL_MAT_ID)) == "MUL_MAT_ID" &&
           Text(library.op_name(Op::CPY)) == "CPY" &&
           Text(library.op_name(Op::GET_ROWS)) == "GET_ROWS" &&
           Text(library.op_name(Op::FLASH_ATTN_EXT)) == "FLASH_ATTN_EXT";
}

}  // namespace
}  // namespace kernels

// What gateway/engines/llamacpp/kernels/ calls. An instruction set is named by its rank.
#define EXPORT extern "C" __attribute__((visibility("default")))
using namespace kernels;

// Call it once, before the first model loads, since ggml then copies its list. Null, or why not.
EXPORT const char* kernels_install(void* llama_library) {
    if (!find_functions(llama_library)) return "this build of llama.cpp does not export its hook";
    if (!is_pinned_version()) return "they were written for another version of llama.cpp";
    packed_type.get_name = [](ggml::BufferType*) { return "CPU_PACKED"; };
    packed_type.alloc_buffer = allocate;
    packed_type.get_alignment = [](ggml::BufferType*) { return size_t{64}; };
    packed_type.get_alloc_size = packed_size;
    packed_type.device = library.device_by_type(0);
    packed_type.context = new Hook;
    // Ahead of ggml's own repacking, but behind its AMX kernels, which ours may not beat.
    std::vector<ggml::BufferType*>& types = library.accelerators();
    const auto repacking = std::find_if(types.begin(), types.end(), [](ggml::BufferType* type) {
        return std::string_view(type->get_name(type)) == "CPU_REPACK";
    });
    types.insert(repacking, &packed_type);
    return nullptr;
}

EXPORT const char* kernels_isa_name(int rank) {
    return supported_isa(rank) ? supported_isa(rank)->name : nullptr;
}

EXPORT bool kernels_isa_has_products(int rank) { return supported_isa(rank)->panel_rows > 0; }

// For all passes from now on. A rank of -1 leaves it to ggml.
EXPORT void kernels_set_attention(int rank) { attention_isa = supported_isa(rank); }

// For the weights that are loaded from now on.
EXPORT void kernels_set_packing(int rank, bool embeddings) {
    packing_isa = supported_isa(rank);
    packs_embeddings = embeddings;
}

EXPORT void* kernels_buffer_type() { return &packed_type; }
EXPORT int64_t kernels_operations() { return operations; }
