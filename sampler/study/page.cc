#include "sampler/study/page.h"

#include "absl/strings/str_replace.h"

namespace kbt::study {

std::string RenderPage(std::string_view title, std::string_view body, const Json& data) {
  constexpr std::string_view kFrame =
#include "sampler/study/pages/frame.html.inc"
      ;
  // With no "<" in it, nothing in the data can end its script element or open a comment.
  const std::string json =
      absl::StrReplaceAll(data.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace),
                          {{"<", "\\u003c"}});
  return absl::StrReplaceAll(kFrame, {{"@TITLE@", title}, {"@DATA@", json}, {"@BODY@", body}});
}

}  // namespace kbt::study
