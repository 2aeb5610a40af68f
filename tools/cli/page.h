// The self-contained web pages of `--html`.

#ifndef KBT_TOOLS_CLI_PAGE_H_
#define KBT_TOOLS_CLI_PAGE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {

// `body` is one of pages/, whose script finds `data` under that name. Users' text goes only there.
absl::Status WritePage(const std::string& path, std::string_view title, std::string_view body,
                       const Json& data);

}  // namespace kbt::cli

#endif  // KBT_TOOLS_CLI_PAGE_H_
