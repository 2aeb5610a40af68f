// Where a request's biases meet its host's.

#ifndef KBT_SAMPLER_INTERNAL_EDIT_BIASES_H_
#define KBT_SAMPLER_INTERNAL_EDIT_BIASES_H_

#include <cmath>
#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "sampler/internal/edit/history.h"
#include "sampler/internal/rules/policy.h"

namespace kbt::internal {

// For logit_bias or sequence_bias. Two biases of the same tokens are added before either is
// applied, so that the logit is rounded once. A request cannot raise a token that the host lowers.
template <auto kList>
class Biases {
 public:
  Biases() = default;
  explicit Biases(const Options& o) {
    if (!PolicyOf(o) || (PolicyOf(o)->limits.*kList).empty()) return;
    const auto& hosts = PolicyOf(o)->limits.*kList;
    Joins joins;
    for (const auto& own : o.*kList) {
      double& share = joins.shares.emplace_back();
      for (const auto& host : ActingOn(kLastId(own), hosts)) {
        if (std::ranges::equal(IdsOf(host), IdsOf(own)) &&
            joins.places.insert(&host - hosts.data()).second) {
          share = host.bias;
        }
      }
    }
    joins_ = std::make_shared<const Joins>(std::move(joins));
  }

  // It reads only these places of the request's list and of the host's, which rise.
  template <class Places, class Target>
  void Apply(const Options& o, Places places, Places hosts_places, std::span<const Token> text,
             Target& row) const {
    const auto apply = [&](Token id, double bias) {
      row.Apply({.id = id,
                 .minus = -static_cast<float>(bias),
                 .bans = bias == -INFINITY,
                 .is_bias = true});
    };
    const Policy* const policy = PolicyOf(o);
    for (const size_t i : places) {
      const auto& own = (o.*kList)[i];
      if (!Acts(own, text)) continue;
      const bool is_ignored = policy && own.bias > 0 && Lowers(policy->limits, kLastId(own), text);
      apply(kLastId(own), (is_ignored ? 0 : own.bias) + (joins_ ? joins_->shares[i] : 0));
    }
    if (!joins_) return;
    auto joined = joins_->places.begin();
    for (const size_t i : hosts_places) {
      while (joined != joins_->places.end() && *joined < i) ++joined;
      const auto& host = (policy->limits.*kList)[i];
      if ((joined == joins_->places.end() || *joined != i) && Acts(host, text))
        apply(kLastId(host), host.bias);
    }
  }

 private:
  static bool Lowers(const Options& limits, Token id, std::span<const Token> text) {
    double sum = 0;
    for (const TokenBias& entry : ActingOn(id, limits.logit_bias)) sum += entry.bias;
    for (const SequenceBias& entry : ActingOn(id, limits.sequence_bias))
      sum += Acts(entry, text) ? entry.bias : 0;
    return sum < 0;
  }

  struct Joins {
    std::vector<double> shares;  // The host's, for each of the request's biases.
    std::set<size_t> places;     // Of those shares in the host's list.
  };
  std::shared_ptr<const Joins> joins_;  // Null if the host has no biases.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_EDIT_BIASES_H_
