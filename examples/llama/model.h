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
  static llama_context_params Defaults() {
    llama_context_params params = llama_context_default_params();
    params.n_ctx = 1024;
    params.n_threads = params.n_threads_batch =
        static_cast<int>(std::thread::hardware_concurrency());
    return params;
  }

  explicit Model(const std::string& path, const llama_context_params& params = Defaults()) {
    llama_log_set(
        [](ggml_log_level level, const char* text, void*) {
          if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
        },
        nullptr);
    ggml_backend_load_all();
    model_.reset(llama_model_load_from_file(path.c_str(), llama_model_default_params()));
    if (model_) context_.reset(llama_init_from_model(model_.get(), params));
    if (!context_) throw std::runtime_error("cannot load " + path);
  }

  const llama_model* get() const { return model_.get(); }
  const llama_vocab* vocab() const { return llama_model_get_vocab(get()); }
  llama_context* context() const { return context_.get(); }

  std::vector<llama_token> Tokenize(const std::string& text, bool is_first = true) const {
    std::vector<llama_token> tokens(text.size() + 2);
    tokens.resize(llama_tokenize(vocab(), text.data(), static_cast<int>(text.size()), tokens.data(),
                                 static_cast<int>(tokens.size()), is_first, true));
    return tokens;
  }

  // Adds tokens to the text so far, and leaves the logits for the next one in the context.
  void Read(std::vector<llama_token> tokens) const {
    if (tokens.empty() || tokens.size() > llama_n_batch(context()))
      throw std::runtime_error("the text is empty, or is longer than one batch");
    if (llama_decode(context(),
                     llama_batch_get_one(tokens.data(), static_cast<int>(tokens.size()))) != 0)
      throw std::runtime_error("llama_decode failed; the context may be full");
  }

  using Draw = llama_token (*)(llama_sampler*, llama_context*, int32_t);
  std::vector<llama_token> Generate(const std::string& prompt, size_t count, llama_sampler* sampler,
                                    Draw draw) {
    std::vector<llama_token> input = Tokenize(prompt);
    llama_memory_clear(llama_get_memory(context_.get()), false);
    llama_sampler_reset(sampler);
    for (const llama_token token : input) llama_sampler_accept(sampler, token);

    std::vector<llama_token> output;
    while (output.size() < count) {
      Read(input);
      input = {draw(sampler, context_.get(), -1)};
      if (input[0] == LLAMA_TOKEN_NULL || llama_vocab_is_eog(vocab(), input[0])) break;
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
