#include "tools/cli/page.h"

#include "absl/strings/str_replace.h"
#include "tools/cli/io/files.h"

namespace kbt::cli {

absl::Status WritePage(const std::string& path, std::string_view title, std::string_view body,
                       const Json& data) {
  constexpr std::string_view kFrame =
#include "tools/cli/pages/frame.html.inc"
      ;
  // With no "<" in it, nothing in the data can end its script element or open a comment.
  const std::string json = absl::StrReplaceAll(Dump(data), {{"<", "\\u003c"}});
  return io::WriteFile(
      path, absl::StrReplaceAll(kFrame, {{"@TITLE@", title}, {"@DATA@", json}, {"@BODY@", body}}));
}

}  // namespace kbt::cli
