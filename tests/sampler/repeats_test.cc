// The index of repeats agrees with a search of the whole text, however the history got there.

#include <algorithm>
#include <map>

#include "sampler/internal/edit/repeat_index.h"
#include "tests/reference/reference.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using internal::History;
using internal::Repeat;
using internal::RepeatFinder;
using internal::RepeatIndex;
using internal::RepeatRule;

// Stretches that are fresh, and stretches that copy an earlier one, at a short lag or a long one.
class Writer {
 public:
  explicit Writer(Dice& dice)
      : dice_(dice),
        alphabet_(dice.OneOf<size_t>({1, 2, 3, 20, 5000})),
        restlessness_(dice.OneOf({0.3, 0.02, 0.002})) {}

  Token Next(std::span<const Token> text) {
    if (dice_.Chance(restlessness_))
      lag_ = dice_.OneOf<size_t>({0, 1 + dice_.Below(9), dice_.Below(text.size() + 1)});
    if (lag_ > 0 && lag_ <= text.size()) return text[text.size() - lag_];
    lag_ = dice_.Chance(0.2) ? dice_.Below(text.size() + 1) : 0;
    return dice_.Chance(0.01) ? -200 : static_cast<Token>(dice_.Below(alphabet_));
  }

 private:
  Dice& dice_;
  size_t alphabet_;
  double restlessness_;
  size_t lag_ = 0;
};

std::map<Token, size_t> Lengths(std::span<const Repeat> repeats, size_t most) {
  std::map<Token, size_t> lengths;
  for (const Repeat repeat : repeats) lengths[repeat.next] = std::min<size_t>(repeat.length, most);
  EXPECT_EQ(lengths.size(), repeats.size());
  return lengths;
}

TEST(Repeats, TheIndexFindsWhatASearchFinds) {
  constexpr size_t kVocab = 4000;
  size_t found = 0;
  RepeatFinder finder;
  for (uint64_t seed = 0; seed < Cases(300) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const size_t least = dice.OneOf<size_t>({0, 1, 2, 2, 3, 10, 300});
    const RepeatRule rule = {
        .scope = {dice.OneOf<int64_t>({kWholeHistory, 4097}), dice.Chance(0.8)},
        .least = least,
        .most = least + dice.OneOf<size_t>({0, 1, 7, 158, 1000})};
    Writer writer(dice);
    Ids prompt;
    for (size_t size = dice.OneOf<size_t>({0, 1, 500, 4200, 9000}); prompt.size() < size;)
      prompt.push_back(writer.Next(prompt));
    History history(prompt);
    RepeatIndex index(rule, history);
    for (int step = 0; step < 400; ++step) {
      size_t size = history.tokens().size();
      if (dice.Chance(0.05)) {
        size -= dice.Below(1 + std::min<size_t>(history.output().size(), step % 8 ? 10 : 400));
        index.MoveTo(history, size);
        history.Truncate(size);
      } else {
        history.Push(writer.Next(history.tokens()));
        index.MoveTo(history, size + 1);
      }
      if (step % 4 != 0) continue;
      const auto got = Lengths(index.Find(history, finder, kVocab), rule.most);
      ASSERT_EQ(got, Lengths(finder.Find(history.Within(rule.scope), least, kVocab), rule.most));
      found += got.size();
    }
  }
  EXPECT_GT(found, 100 * Cases(300));
}

// Repeats that are longer than the index is deep, and than the length where DRY stops growing.
TEST(Repeats, LongOnesGiveTheReferencesLogitsThroughRewindsAndNewOptions) {
  const Row row(30, 0);
  for (uint64_t seed = 0; seed < Cases(100) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto options = [&] {
      return Options{.no_repeat_ngram_size = dice.OneOf<int64_t>({0, 0, 1, 4, 300}),
                     .dry_multiplier = 1e-3,
                     .dry_base = dice.OneOf({1.0, 1.01, 1.75, 1.75, 1e10}),
                     .dry_sequence_breakers = {{1, 2, 0, 1}, {19}}};
    };
    Writer writer(dice);
    Ids text;
    while (text.size() < 500) text.push_back(writer.Next(text));
    const Ids prompt = text;
    Sampler sampler = Make(options(), prompt);
    for (int round = 0; round < 4; ++round) {
      for (int i = 0; i < 100; ++i) {
        text.push_back(writer.Next(text));
        ASSERT_THAT(sampler.Push(text.back()), IsOk());
      }
      text.resize(text.size() - dice.Below(100));
      ASSERT_THAT(sampler.Rewind(prompt.size() + sampler.output().size() - text.size()), IsOk());
      ASSERT_THAT(sampler.SetOptions(dice.Chance(0.5) ? options() : sampler.options()), IsOk());
      const Row wanted = internal::Reference(sampler.options(), text).Edit(row, {});
      if (std::ranges::max(wanted) == -kInf) continue;
      ASSERT_EQ(sampler.Branch(1).Explain(row).value().logits, wanted);
    }
  }
}

}  // namespace
}  // namespace kbt::testing
