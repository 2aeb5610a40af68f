#include "bench/texts.h"

#include <cmath>
#include <string>

#include "tests/support/rows.h"

namespace kbt::bench {

std::vector<Token> Prose(size_t vocab_size, size_t length) {
  testing::Dice dice(1);
  std::vector<Token> text;
  while (text.size() < length) {
    text.push_back(static_cast<Token>(std::pow(vocab_size, dice.Between(0, 1))) - 1);
    if (text.size() < 2000 || !dice.Chance(0.05)) continue;
    const size_t lag = 5 + dice.Below(1995);
    for (int i = 0; i < 5; ++i) text.push_back(text[text.size() - lag]);
  }
  text.resize(length);
  return text;
}

std::vector<Token> Loop(size_t vocab_size, size_t length) {
  std::vector<Token> text = Prose(vocab_size, 50);
  while (text.size() < length) text.push_back(text[text.size() - 50]);
  return text;
}

std::vector<Token> NumberedLines(size_t vocab_size, size_t length) {
  const std::vector<Token> line = Prose(vocab_size, 8);
  std::vector<Token> text;
  for (int number = 0; text.size() < length; ++number) {
    text.insert(text.end(), line.begin(), line.end());
    for (const char digit : std::to_string(number)) text.push_back(digit);
  }
  text.resize(length);
  return text;
}

std::vector<Token> Sevens(size_t /*vocab_size*/, size_t length) {
  return std::vector<Token>(length, 7);
}

}  // namespace kbt::bench
