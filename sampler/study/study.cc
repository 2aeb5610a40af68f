#include "sampler/study/study.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "sampler/internal/base/status.h"
#include "sampler/study/portrait.h"

namespace kbt::study {
namespace {

constexpr size_t kRungs = 10;

// The length of the bytes, less those of a last character that is not finished.
size_t WholeCharacters(std::string_view bytes) {
  for (size_t back = 1; back <= std::min<size_t>(3, bytes.size()); ++back) {
    const auto length = std::countl_one(static_cast<uint8_t>(bytes[bytes.size() - back]));
    if (length != 1) return bytes.size() - (std::cmp_greater(length, back) ? back : 0);
  }
  return bytes.size();
}

}  // namespace

Study::Study(std::vector<std::string> settings, std::vector<std::string> prompts, bool wants_page)
    : prompts_(std::move(prompts)), wants_page_(wants_page) {
  for (std::string& name : settings)
    settings_.push_back({std::move(name), std::vector<Text>(prompts_.size())});
}

absl::Status Study::CheckSteps(size_t steps) const {
  constexpr size_t kMostOnAPage = 50'000;
  if (!wants_page_ || steps <= kMostOnAPage) return absl::OkStatus();
  return internal::Refuse("that is ", steps, " steps, and a page holds at most ", kMostOnAPage);
}

absl::Status Study::AddStep(size_t setting, size_t prompt, const Sampler& sampler, Logits row,
                            Mask mask, Token token, std::string_view piece) {
  Setting& sums = settings_.at(setting);
  Text& text = sums.texts.at(prompt);
  KBT_ASSIGN_OR_RETURN(const Portrait portrait, Portrait::Of(sampler, row, mask, kRungs));
  const Explanation& step = portrait.step;
  KBT_RETURN_IF_ERROR(internal::CheckId(token, step.logits.size(), "the text"));
  KBT_ASSIGN_OR_RETURN(const Distribution kept, sampler.Probabilities(row, mask, Listing::kById));
  const double tail_floor = std::ranges::max(step.logits) - kTailGap;
  double tail = 0;
  for (size_t i = 0; i < kept.ids.size(); ++i)
    tail += step.logits[kept.ids[i]] < tail_floor ? kept.probabilities[i] : 0;
  const bool from_tail = step.logits[token] < tail_floor;

  ++sums.steps;
  sums.entropy_before_cut += step.entropy_before_cut;
  sums.entropy_after_cut += step.entropy_after_cut;
  sums.molten +=
      step.temperature >= portrait.melting_point.value_or(INFINITY) && tail >= kTailLeftIn;
  sums.from_tail += from_tail;
  text.ending = {text.ending[1], text.ending[2], text.ending[3], token};
  sums.repeated += !text.endings.insert(text.ending).second;
  text.bytes += piece;
  if (!wants_page_) return absl::OkStatus();

  KBT_ASSIGN_OR_RETURN(Json shown, portrait.ToShortJson(token));
  const size_t from = std::exchange(text.shown, std::max(text.shown, WholeCharacters(text.bytes)));
  shown.update(
      {{"id", token}, {"text", text.bytes.substr(from, text.shown - from)}, {"tail", from_tail}});
  text.steps.push_back(std::move(shown));
  return absl::OkStatus();
}

Json Study::Report() const {
  Json settings = Json::array();
  for (const Setting& s : settings_) {
    const auto mean = [&](auto sum) {
      return static_cast<double>(sum) / static_cast<double>(std::max<size_t>(s.steps, 1));
    };
    Json entry = {{"name", s.name},
                  {"steps", s.steps},
                  {"choices", std::exp(mean(s.entropy_after_cut))},
                  {"choices_before_cut", std::exp(mean(s.entropy_before_cut))},
                  {"molten", mean(s.molten)},
                  {"from_tail", mean(s.from_tail)},
                  {"repetition", mean(s.repeated)}};
    for (const Text& text : s.texts) entry["texts"].push_back(text.bytes);
    settings.push_back(std::move(entry));
  }
  const std::string verdict = Judge(settings);
  return {{"prompts", prompts_}, {"settings", settings}, {"verdict", verdict}};
}

std::string Study::Page(std::string_view subject, std::string_view advice,
                        const std::function<std::string(Token)>& text_of) const {
  constexpr std::string_view kBody =
#include "sampler/study/pages/study.html.inc"
      ;
  Json data = Report();
  data["subject"] = subject;
  data["advice"] = advice;
  std::map<Token, std::string> labels;
  for (size_t i = 0; i < settings_.size(); ++i) {
    Json& texts = data["settings"][i]["texts"] = Json::array();
    for (const Text& text : settings_[i].texts) {
      texts.push_back(text.steps);
      for (const Json& step : text.steps) {
        for (const Json& rung : step["rungs"]) labels.try_emplace(rung[0].get<Token>());
      }
    }
  }
  for (auto& [id, label] : labels) label = text_of(id);
  data["labels"] = labels;
  return RenderPage("kbt study", kBody, data);
}

}  // namespace kbt::study
