// The llama.cpp side of generating text, with no sampling in it.

#ifndef KBT_EXAMPLES_LLAMA_MODEL_H_
#define KBT_EXAMPLES_LLAMA_MODEL_H_

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "llama.h"

struct FreeSampler {
  void operator()(llama_sampler* sampler) const { llama_sampler_free(sampler); }
};
using SamplerPtr = std::unique_ptr<llama_sampler, FreeSampler>;

class Model {
 public:
  explicit Model(const std::string& path) {
    llama_log_set(
        [](ggml_log_level level, const char* text, void*) {
          if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
        },
        nullptr);
    ggml_backend_load_all();
    model_.reset(llama_model_load_from_file(path.c_str(), llama_model_default_params()));
    llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch =
        static_cast<int>(std::thread::hardware_concurrency());
    if (model_) context_.reset(llama_init_from_model(model_.get(), params));
    if (!context_) throw std::runtime_error("cannot load " + path);
  }

  const llama_vocab* vocab() const { return llama_model_get_vocab(model_.get()); }

  using Draw = llama_token (*)(llama_sampler*, llama_context*, int32_t);
  std::vector<llama_token> Generate(const std::string& prompt, size_t count, llama_sampler* sampler,
                                    Draw draw) {
    std::vector<llama_token> input(prompt.size() + 2);
    input.resize(llama_tokenize(vocab(), prompt.data(), static_cast<int>(prompt.size()),
                                input.data(), static_cast<int>(input.size()), true, false));
    llama_memory_clear(llama_get_memory(context_.get()), false);
    llama_sampler_reset(sampler);
    for (const llama_token token : input) llama_sampler_accept(sampler, token);

    std::vector<llama_token> output;
    while (output.size() < count) {
      if (llama_decode(context_.get(),
                       llama_batch_get_one(input.data(), static_cast<int>(input.size()))) != 0) {
        throw std::runtime_error("llama_decode failed");
      }
      input = {draw(sampler, context_.get(), -1)};
      if (llama_vocab_is_eog(vocab(), input[0])) break;
      output.push_back(input[0]);
    }
    return output;
  }

  std::string Text(const std::vector<llama_token>& tokens) const {
    std::string text;
    const auto fill = [&] {
      return llama_detokenize(vocab(), tokens.data(), static_cast<int>(tokens.size()), text.data(),
                              static_cast<int>(text.size()), false, false);
    };
    text.resize(-fill());
    text.resize(fill());
    return text;
  }

 private:
  std::unique_ptr<llama_model, void (*)(llama_model*)> model_ = {nullptr, llama_model_free};
  std::unique_ptr<llama_context, void (*)(llama_context*)> context_ = {nullptr, llama_free};
};

#endif  // KBT_EXAMPLES_LLAMA_MODEL_H_
