// A chat with a GGUF model, a line of input a turn. A grammar makes each answer a JSON object.

#include <deque>
#include <exception>
#include <iostream>
#include <utility>

#include "examples/llama/model.h"
#include "kbt_llama.h"

namespace {

constexpr char kGrammar[] = R"(
  root ::= "{\"answer\": \"" [^"\\\x00-\x1F]{1,120} "\", \"sure\": " ("true" | "false") "}"
)";

// The conversation so far, in the model's own template.
class Transcript {
 public:
  explicit Transcript(const Model& model) : form_(llama_model_chat_template(model.get(), nullptr)) {
    if (!form_) throw std::runtime_error("this model has no chat template");
  }

  // Returns what the model has yet to read: the end of its last answer, and this question.
  std::string Ask(const std::string& question) {
    Add("user", question);
    std::string text(Render(nullptr, 0), '\0');
    Render(text.data(), text.size());
    return text.substr(std::exchange(read_, text.size()));
  }

  void Answer(const std::string& answer) { read_ += Add("assistant", answer).size(); }

 private:
  const std::string& Add(const char* role, const std::string& text) {
    messages_.push_back({role, texts_.emplace_back(text).c_str()});
    return texts_.back();
  }

  size_t Render(char* text, size_t room) const {
    const int32_t size = llama_chat_apply_template(form_, messages_.data(), messages_.size(), true,
                                                   text, static_cast<int32_t>(room));
    if (size < 0) throw std::runtime_error("llama.h does not know this model's chat template");
    return size;
  }

  const char* form_;
  std::deque<std::string> texts_;
  std::vector<llama_chat_message> messages_;
  size_t read_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: chat MODEL.gguf REQUEST_JSON");
  const Model model(argv[1]);
  Transcript transcript(model);
  const SamplerPtr owner(kbt_llama::init(model.get(), argv[2]));
  llama_sampler* const sampler = owner.get();
  if (!sampler) throw std::runtime_error(kbt_last_error());
  kbt_llama::set_grammar(sampler, llama_sampler_init_grammar(model.vocab(), kGrammar, "root"));

  bool is_first = true;
  for (std::string question; std::getline(std::cin, question); is_first = false) {
    const std::vector<llama_token> turn = model.Tokenize(transcript.Ask(question), is_first);
    kbt_llama::append_prompt(sampler, turn.data(), turn.size());
    model.Read(turn);
    std::vector<llama_token> answer;
    for (;;) {
      const llama_token token = kbt_llama::sample(sampler, model.context(), -1);
      if (token == LLAMA_TOKEN_NULL) throw std::runtime_error(kbt_llama::message(sampler));
      if (llama_vocab_is_eog(model.vocab(), token)) break;
      answer.push_back(token);
      model.Read({token});
    }
    kbt_llama::rewind(sampler, 1);  // The template ends the answer itself, in the next turn's text.
    transcript.Answer(model.Text(answer));
    std::cout << model.Text(answer) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
