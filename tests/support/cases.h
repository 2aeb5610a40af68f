// Random requests, for the property tests.

#ifndef KBT_TESTS_SUPPORT_CASES_H_
#define KBT_TESTS_SUPPORT_CASES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sampler/options.h"
#include "tests/support/rows.h"

namespace kbt::testing {

// KBT_CASES=100 in the environment asks for a hundred times the usual number, and 0.1 for a tenth.
uint64_t Cases(uint64_t usual);

// Valid, with a seed. Each stage is on with about this chance, and they come in any order.
Options RandomStages(Dice& dice, double chance);

// Adds edits that are about `favourites`, so that they meet each other and the history.
void AddRandomEdits(Options& options, const std::vector<Token>& favourites, Dice& dice);

// The best few tokens of a row, and a few others.
std::vector<Token> Favourites(Logits row, size_t vocab_size, Dice& dice);

// Favourites, with stretches repeated.
std::vector<Token> RandomText(const std::vector<Token>& favourites, size_t length, Dice& dice);

// Dense or sparse, and sometimes shorter or longer than the row.
std::vector<uint32_t> RandomMask(size_t vocab_size, Dice& dice);

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_CASES_H_
