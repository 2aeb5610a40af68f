#include "tools/cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cwchar>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "sampler/internal/base/failure.h"

namespace kbt::cli {
namespace {

bool IsControl(wchar_t c) {
  return c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0x61C || c == 0x200E || c == 0x200F ||
         (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069) || c > 0x10FFFF;
}

int percent_shown = -1;

void ClearProgress() {
  if (std::exchange(percent_shown, -1) >= 0) std::fputs("\r\x1b[K", stderr);
}

void Written(bool ok) {
  if (!ok) internal::Throw("cannot write the output: ", std::strerror(errno));
}

}  // namespace

std::string Printable(std::string_view text) {
  [[maybe_unused]] static const char* const utf8 = std::setlocale(LC_CTYPE, "C.UTF-8");
  std::string shown;
  while (!text.empty()) {
    wchar_t c = 0;
    std::mbstate_t state = {};
    size_t length = std::mbrtowc(&c, text.data(), text.size(), &state);
    if (length <= text.size() && !IsControl(c)) {
      shown += text.substr(0, length);
    } else {
      length = 1;
      shown += text[0] == '\n'   ? "\\n"
               : text[0] == '\t' ? "\\t"
                                 : absl::StrFormat("\\x%02x", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(length);
  }
  return shown;
}

std::string QuoteForCsv(std::string_view text) {
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

void Print(std::string_view line) {
  static const bool shares_the_screen = isatty(STDOUT_FILENO) != 0;
  if (shares_the_screen) ClearProgress();
  Written(std::fwrite(line.data(), 1, line.size(), stdout) == line.size() &&
          std::fputc('\n', stdout) != EOF);
}

void PrintJson(const Json& object) {
  Print(object.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void Flush() { Written(std::fflush(stdout) == 0); }

void Tell(std::string_view kind, std::string_view message) {
  ClearProgress();
  absl::FPrintF(stderr, "kbt: %s: %s\n", kind, Printable(message));
}

void ShowProgress(double share) {
  static const bool is_watched = isatty(STDERR_FILENO) != 0;
  const int percent = static_cast<int>(100 * share);
  if (!is_watched || percent == percent_shown) return;
  if (percent == 100) return ClearProgress();
  absl::FPrintF(stderr, "\rkbt: %s %2d %%", Bar(share, 20), percent);
  percent_shown = percent;
}

std::string Bar(double share, int width) {
  constexpr std::string_view kEighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  std::string bar;
  const long filled = std::lround(share * width * 8);
  for (long cell = 0; cell < width; ++cell) bar += kEighths[std::clamp(filled - 8 * cell, 0L, 8L)];
  return bar;
}

std::string Percent(double share) {
  const double percent = 100 * share;
  return percent > 0 && percent < 0.005 ? absl::StrFormat("%.0e %%", percent)
                                        : absl::StrFormat("%.2f %%", percent);
}

}  // namespace kbt::cli
