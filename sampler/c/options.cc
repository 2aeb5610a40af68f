// Options by name, from C, with no JSON.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_split.h"
#include "sampler/c/boundary.h"
#include "sampler/internal/rules/option_table.h"

using namespace kbt::internal;

namespace {

struct List {
  const int32_t* ids;
  const size_t* lengths;
  const double* biases;
  size_t count;
};

template <class T>
absl::Status Assign(double value, T& out) {
  if constexpr (std::is_same_v<T, double>) {
    out = value;
  } else if constexpr (std::is_same_v<T, bool>) {
    if (value != 0 && value != 1) return Refuse("expected 0 or 1; got ", value);
    out = value == 1;
  } else if constexpr (std::is_integral_v<T>) {
    // From 2^53 on, the caller's integer may have been rounded on its way here.
    if (value != std::trunc(value) || std::abs(value) >= 0x1p53 ||
        (std::is_unsigned_v<T> && value < 0)) {
      return Refuse("expected a whole number", std::is_unsigned_v<T> ? " from 0," : "",
                    " under 2^53; got ", value);
    }
    out = static_cast<T>(value);
  } else {
    return Refuse("kbt_set_number cannot set it; try kbt_set_list or kbt_set_order");
  }
  return absl::OkStatus();
}

template <class T>
absl::Status Assign(List /*list*/, T& /*out*/) {
  return Refuse("kbt_set_list cannot set it; try kbt_set_number or kbt_set_order");
}

template <class Entry>
absl::Status Assign(List list, std::vector<Entry>& out)
  requires(!std::is_enum_v<Entry> && !std::is_same_v<Entry, kbt::BreakerSet>)
{
  constexpr bool kIsOneId =
      std::is_same_v<Entry, kbt::Token> || std::is_same_v<Entry, kbt::TokenBias>;
  constexpr bool kHasBias = requires(Entry entry) { entry.bias; };
  if (kIsOneId && list.lengths) return Refuse("each entry is one token, so lengths must be null");
  if (list.count > 0 && kHasBias != (list.biases != nullptr))
    return Refuse(kHasBias ? "biases is null" : "it has no biases, so they must be null");
  out.resize(list.count);
  for (size_t i = 0; i < list.count; ++i) {
    const size_t length = list.lengths ? list.lengths[i] : 1;
    if constexpr (std::is_same_v<Entry, kbt::Token>) {
      out[i] = *list.ids;
    } else if constexpr (kIsOneId) {
      out[i] = {*list.ids, list.biases[i]};
    } else if constexpr (kHasBias) {
      out[i] = {{list.ids, list.ids + length}, list.biases[i]};
    } else {
      out[i].assign(list.ids, list.ids + length);
    }
    list.ids += length;
  }
  return absl::OkStatus();
}

// Gives edit(options) a copy, so that a failure changes nothing.
template <class Edit>
absl::Status EditOptions(kbt::Sampler& sampler, Edit edit) {
  kbt::Options options = sampler.options();
  KBT_RETURN_IF_ERROR(edit(options));
  return ChangeOptions(sampler, std::move(options));
}

template <class Value>
absl::Status SetField(kbt::Sampler& sampler, const char* name, const Value& value) {
  const Field* field = FindField(name);
  if (field == nullptr || field->role == Role::kRecord)
    return Refuse("there is no option \"", name, "\"; docs/options.md lists them");
  return EditOptions(sampler, [&](kbt::Options& options) {
    const auto assign = [&](auto member) {
      if constexpr (requires { (options.*member).emplace(); }) {
        return Assign(value, (options.*member).emplace());
      } else {
        return Assign(value, options.*member);
      }
    };
    return Within(std::visit(assign, field->member), name);
  });
}

}  // namespace

kbt_status kbt_sampler_new(kbt_sampler** sampler) {
  return Guard({{"sampler", sampler}}, [&] { return Store(kbt::Sampler::Create(), sampler); });
}

kbt_status kbt_set_number(kbt_sampler* sampler, const char* name, double value) {
  return Guard({{"sampler", sampler}, {"name", name}},
               [&] { return SetField(*sampler, name, value); });
}

kbt_status kbt_set_list(kbt_sampler* sampler, const char* name, const int32_t* ids,
                        const size_t* lengths, const double* biases, size_t count) {
  return Guard({{"sampler", sampler}, {"name", name}, {"ids", ids, count}},
               [&] { return SetField(*sampler, name, List{ids, lengths, biases, count}); });
}

kbt_status kbt_set_seed(kbt_sampler* sampler, uint64_t seed) {
  return Guard({{"sampler", sampler}}, [&] {
    return EditOptions(*sampler, [&](kbt::Options& options) {
      options.seed = seed;
      return absl::OkStatus();
    });
  });
}

kbt_status kbt_set_order(kbt_sampler* sampler, const char* stages) {
  return Guard({{"sampler", sampler}, {"stages", stages}}, [&] {
    return EditOptions(*sampler, [&](kbt::Options& options) {
      options.order.clear();
      for (const auto name : absl::StrSplit(stages, absl::ByAnyChar(", "), absl::SkipEmpty())) {
        KBT_ASSIGN_OR_RETURN(options.order.emplace_back(),
                             StageNamed(name, absl::StrCat("\"", name, "\"")));
      }
      return absl::OkStatus();
    });
  });
}

kbt_status kbt_set_watermark_key(kbt_sampler* sampler, const char* key) {
  return Guard({{"sampler", sampler}}, [&] {
    return sampler->SetWatermarkKey(key ? std::optional<std::string>(key) : std::nullopt);
  });
}
