// What the command writes: results to stdout, messages to stderr.

#ifndef KBT_TOOLS_CLI_TERMINAL_H_
#define KBT_TOOLS_CLI_TERMINAL_H_

#include <string>
#include <string_view>

#include "nlohmann/json.hpp"

namespace kbt::cli {

using Json = nlohmann::ordered_json;

// Text that no terminal obeys: control codes, direction marks and broken UTF-8 become \x escapes.
std::string Printable(std::string_view text);

// In quotes, with its own doubled, as a reader of CSV expects.
std::string QuoteForCsv(std::string_view text);

// Each adds a newline, and fails on a full disk or a closed pipe.
void Print(std::string_view line);
void PrintJson(const Json& object);  // On one line, in ASCII.
void Flush();

void Tell(std::string_view kind, std::string_view message);  // "kbt: note: ..."

// If stderr is a terminal, keeps one line there, which gives way to all other output.
void ShowProgress(double share);

// A bar of `width` cells at a share of 1, padded to that width.
std::string Bar(double share, int width);

// "83.60 %", with digits enough that a small share does not read as none.
std::string Percent(double share);

}  // namespace kbt::cli

#endif  // KBT_TOOLS_CLI_TERMINAL_H_
