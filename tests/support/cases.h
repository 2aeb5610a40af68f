// Random requests, for the property tests.

#ifndef KBT_TESTS_SUPPORT_CASES_H_
#define KBT_TESTS_SUPPORT_CASES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sampler/sampler.h"
#include "tests/support/rows.h"

namespace kbt::testing {

// KBT_CASES=100 in the environment asks for a hundred times the usual number, and 0.1 for a tenth.
uint64_t Cases(uint64_t usual);

// Valid, with a seed. Each stage is on with about this chance, and they come in any order.
Options RandomStages(Dice& dice, double chance);

// As that, with only temperature, top-k, top-p and min-p.
Options RandomPrefixCuts(Dice& dice);

// Adds edits that are about `favourites`, so that they meet each other and the history.
void AddRandomEdits(Options& options, const std::vector<Token>& favourites, Dice& dice);

// Whether a draw from parts of the row may need more than usual: the row is an error, a soft rule
// yields, or some logit could be a finite mask.
bool NeedsTheWholeRow(const Sampler& sampler, Logits logits, Mask mask);

// The best few tokens of a row, and a few others.
std::vector<Token> Favourites(Logits row, size_t vocab_size, Dice& dice);

// Favourites, with stretches repeated.
std::vector<Token> RandomText(const std::vector<Token>& favourites, size_t length, Dice& dice);

// Dense or sparse, and sometimes shorter or longer than the row.
std::vector<uint32_t> RandomMask(size_t vocab_size, Dice& dice);

// Mostly within 2 of the edge of a vector or a block.
size_t AwkwardSize(Dice& dice);

TypedRow InAnyType(std::span<const float> values, Dice& dice);

struct Case {
  TypedRow row;
  Options options;
  std::vector<Token> prompt = {};
  std::optional<std::vector<uint32_t>> mask = {};
};

// A row of any shape, with edits and a prompt, and sometimes a mask, padding or a bad logit.
Case EditedCase(size_t vocab_size, Options stages, Dice& dice);

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_CASES_H_
