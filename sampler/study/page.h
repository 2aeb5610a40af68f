// The self-contained web pages of `--html`.

#ifndef KBT_SAMPLER_STUDY_PAGE_H_
#define KBT_SAMPLER_STUDY_PAGE_H_

#include <string>
#include <string_view>

#include "nlohmann/json.hpp"

namespace kbt::study {

using Json = nlohmann::ordered_json;

// The script of `body` finds `data` under that name. Users' text goes only there.
std::string RenderPage(std::string_view title, std::string_view body, const Json& data);

}  // namespace kbt::study

#endif  // KBT_SAMPLER_STUDY_PAGE_H_
