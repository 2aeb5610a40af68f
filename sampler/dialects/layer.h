// Some of kbt's own options, from one owner.

#ifndef KBT_SAMPLER_DIALECTS_LAYER_H_
#define KBT_SAMPLER_DIALECTS_LAYER_H_

#include <set>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

// The objects that hold kbt's own options in any dialect.
inline constexpr char kOwn[] = "kbt";
inline constexpr char kOverrides[] = "kbt_overrides";

struct Layer {
  // Each adds the options of an object in kbt's dialect: of this one, or of the one under a key.
  absl::Status Read(const Json& object);
  absl::Status ReadUnder(const Json& outer, const char* key);

  // Adds those that may stand at the top level of another engine's request, or of its defaults.
  absl::Status ReadAdditions(const Json& object, bool is_hosts);

  // Stored options come with their host's policy. Under another host, its limits become their own.
  absl::Status MoveTo(const HostOptions& host);

  // Sets one of its options, and turns off a weaker layer's that does the same job in another way.
  void Replace(const Field& field, Options& o) const;

  bool Names(std::string_view name) const { return named.contains(FindField(name)); }

  Options values;
  std::set<const Field*> named;
  std::set<const Field*> nulls;             // Those that it names only to give them their defaults.
  std::vector<std::string_view> additions;  // The keys that it took from an engine's object.

 private:
  absl::Status Set(std::string_view key, const Json& value);
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_LAYER_H_
