// Histories to time on.

#ifndef KBT_BENCH_TEXTS_H_
#define KBT_BENCH_TEXTS_H_

#include <cstddef>
#include <vector>

#include "sampler/logits.h"

namespace kbt::bench {

// Zipf's law over the ids, with one token in five part of a phrase said before. About 1,700 of
// any 4,096 are distinct, which is more than in real prose.
std::vector<Token> Prose(size_t vocab_size, size_t length);

// Fifty tokens, over and over.
std::vector<Token> Loop(size_t vocab_size, size_t length);

// Lines that differ only in a running number, as in a log. No long stretch occurs twice.
std::vector<Token> NumberedLines(size_t vocab_size, size_t length);

// Token 7 and no other.
std::vector<Token> Sevens(size_t vocab_size, size_t length);

}  // namespace kbt::bench

#endif  // KBT_BENCH_TEXTS_H_
