// Runs passes.py's commands on ik_llama.cpp, whose C API differs from llama.cpp's.
// Arguments: a GGUF, threads, cells, sequences, and whether to repack. Each command gets a line
// back.
#include <llama.h>

#include <chrono>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

constexpr int BATCH = 512;

// The rest of the line is a token, a sequence, a position and a flag for logits, for each token.
double timed_pass(llama_context* context, llama_batch& batch, std::istream& line) {
    int i = 0;
    for (int logits = 0; line >> batch.token[i] >> *batch.seq_id[i] >> batch.pos[i] >> logits;
         i++) {
        batch.n_seq_id[i] = 1;
        batch.logits[i] = static_cast<int8_t>(logits);
    }
    batch.n_tokens = i;
    const auto start = std::chrono::steady_clock::now();
    if (llama_decode(context, batch) != 0) std::exit(1);
    llama_synchronize(context);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void duplicate(llama_context* context, int source, int target) {
    std::vector<uint8_t> state(llama_state_seq_get_size(context, source, 0));
    llama_state_seq_get_data(context, state.data(), state.size(), source, 0);
    if (!llama_state_seq_set_data(context, state.data(), state.size(), target, 0)) std::exit(1);
}

int main(int, char** arguments) {
    llama_backend_init();
    llama_model_params weights = llama_model_default_params();
    weights.repack_tensors = std::stoi(arguments[5]) != 0;
    weights.use_mmap = false;
    llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = std::stoi(arguments[2]);
    params.n_ctx = std::stoi(arguments[3]);
    params.n_seq_max = std::stoi(arguments[4]);
    params.n_batch = params.n_ubatch = BATCH;
    params.flash_attn = true;
    llama_model* model = llama_model_load_from_file(arguments[1], weights);
    llama_context* context = llama_init_from_model(model, params);
    llama_batch batch = llama_batch_init(BATCH + 1, 0, 1);

    for (std::string text; std::getline(std::cin, text);) {
        std::istringstream line(text);
        std::string command;
        line >> command;
        double seconds = 0;
        int a = 0, b = 0, c = 0;
        if (command == "pass") seconds = timed_pass(context, batch, line);
        if (command == "remove" && line >> a >> b >> c) llama_kv_cache_seq_rm(context, a, b, c);
        if (command == "share" && line >> a >> b >> c) llama_kv_cache_seq_cp(context, a, b, 0, c);
        if (command == "duplicate" && line >> a >> b) duplicate(context, a, b);
        std::cout << "seconds " << seconds << std::endl;
    }
}
