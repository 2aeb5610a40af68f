#include "sampler/head/head.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "sampler/head/internal/screen.h"
#include "sampler/head/internal/tasks.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/lazy/lazy_draw.h"

namespace kbt {
namespace {

using internal::Refuse;
using internal::head::InRuns;
using internal::head::kTile;

// A task should take tens of microseconds, against the few that it costs to hand one out.
constexpr size_t kScannedPerTask = size_t{1} << 21;  // In weights, as the next two are.
constexpr size_t kTightenedPerTask = size_t{1} << 19;
constexpr size_t kMultipliedPerTask = size_t{1} << 16;

// A mask that allows no more than one token in this many is cheaper to open than the screen is to
// scan.
constexpr size_t kSparse = 32;

float NearestBFloat16(float value) {  // Ties go to even.
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

size_t BytesOf(Logits row) { return row.size() * (row.dtype() == DType::kFloat32 ? 4 : 2); }

absl::Status CheckShape(size_t rows, size_t width) {
  if (rows > 0 && rows <= kMaxVocabSize && width > 0 && width <= kMaxHeadWidth)
    return absl::OkStatus();
  return Refuse("the weights have ", rows, " rows of ", width, "; a head has 1 to ", kMaxVocabSize,
                " rows, one for each token, of 1 to ", kMaxHeadWidth);
}

absl::Status CheckOptions(const HostWeights& weights, const HeadOptions& options) {
  KBT_RETURN_IF_ERROR(CheckShape(weights.rows, weights.width));
  if (!weights.read || !weights.multiply) return Refuse("a callback of the weights is null");
  if (!options.bias.empty() && options.bias.size() != weights.rows)
    return Refuse("the bias has ", options.bias.size(), " values for ", weights.rows, " rows");
  const auto bad = std::ranges::find_if_not(options.bias, [](float b) { return b < INFINITY; });
  if (bad != options.bias.end())
    return Refuse("the bias has NaN or +inf in row ", bad - options.bias.begin());
  if (!(options.scale > 0 && options.scale < INFINITY))
    return Refuse("scale must be above 0; got ", options.scale);
  if (!(options.soft_cap == 0 || (options.soft_cap >= 1e-30f && options.soft_cap < INFINITY)))
    return Refuse("soft_cap must be 0, or above it; got ", options.soft_cap);
  if (!(options.margin >= 0 && options.margin < INFINITY))
    return Refuse("margin must be at least 0; got ", options.margin);
  return absl::OkStatus();
}

}  // namespace

struct Head::Parts {
  class ScreenedDraw;

  absl::Status Check(const HiddenState& state) const {
    const std::span<const float> values = state.values;
    if (values.size() != weights.width) {
      return Refuse("the state has ", values.size(), " values, but the head's rows have ",
                    weights.width);
    }
    const auto bad = std::ranges::find_if_not(values, [](float x) { return std::isfinite(x); });
    if (bad == values.end()) return absl::OkStatus();
    return absl::Status(kBadLogit, absl::StrCat("bad_logit: the state has ",
                                                std::isnan(*bad) ? "NaN" : "an infinity", " at ",
                                                bad - values.begin()));
  }

  // Each operation is monotonic, rounding included, so it turns a bound on a product into one on z.
  template <class IdAt>
  void AddBiasAndScale(float* products, size_t count, IdAt id_at) const {
    for (size_t i = 0; !bias.empty() && i < count; ++i) products[i] += bias[id_at(i)];
    for (size_t i = 0; rounds_to_bfloat16 && i < count; ++i)
      products[i] = NearestBFloat16(products[i]);
    for (size_t i = 0; scale != 1 && i < count; ++i) products[i] *= scale;
  }

  void Open(const HiddenState& state, std::span<const Token> ids, float* logits,
            const Executor* executor) const {
    // Long lists go in long runs, which the CPU can read ahead in.
    const size_t grain = std::max(kMultipliedPerTask / weights.width, ids.size() / 64);
    InRuns(executor, ids.size(), grain, [&](size_t first, size_t end) {
      weights.multiply(state, ids.subspan(first, end - first), logits + first);
      AddBiasAndScale(logits + first, end - first, [&](size_t i) { return ids[first + i]; });
      for (size_t i = first; soft_cap > 0 && i < end; ++i)
        logits[i] = std::tanh(logits[i] * (1 / soft_cap)) * soft_cap;
    });
  }

  // No logit is higher, whatever the state's direction.
  float MostLogit(const HiddenState& state) const {
    const float most = (screen.MostProduct(state.values) + highest_bias) * scale;
    return soft_cap > 0 ? soft_cap : most + std::abs(most) / 64;  // The rest covers rounding.
  }

  HostWeights weights;
  std::vector<float> bias;
  float highest_bias;
  float scale;
  float soft_cap;
  bool rounds_to_bfloat16;
  float margin;
  std::vector<Token> every_id;
  internal::head::Screen screen;
  std::optional<LogitMatrix> copy = {};  // Of the weights, if kbt reads them itself. They own it.
  mutable HeadCounts counts = {};        // Through std::atomic_ref alone.
};

// One draw.
class Head::Parts::ScreenedDraw final : internal::Refiner {
 public:
  ScreenedDraw(const Parts& parts, Sampler& sampler, const HiddenState& state, const HeadDraw& draw)
      : parts_(parts), sampler_(sampler), state_(state), draw_(draw), rows_(parts.weights.rows) {
    space_->row.Fit(rows_);
    space_->values.Fit(rows_);
    space_->ids.Fit(rows_);
  }

  absl::StatusOr<Token> Run() {
    KBT_RETURN_IF_ERROR(internal::CheckMask(draw_.mask, rows_));
    Count(&HeadCounts::draws);
    const internal::SamplerState& own = internal::StateOf(sampler_);
    // If a bias takes the best of such logits to where it could be a finite mask, it is one beside
    // any of them, so the other tokens need not be known.
    const double safe =
        internal::HighestLoneMask(internal::MaskTemperature(own.options)) + internal::kMaskGap;
    for (const Mask mask : {draw_.mask, own.editor.allowed()}) {
      if (mask && IsSparse(*mask) && OpenOnly(*mask) > safe) return FromRow();
    }
    std::optional<Token> token;
    if (own.has_only_prefix_cuts) {
      token = internal::DrawLazily(own, Scan(), draw_.mask,
                                   {draw_.allows && *draw_.allows ? draw_.allows : nullptr, this});
    }
    if (token && !draw_.checks) return *token;  // No stage that learns from a draw is on.
    parts_.Open(state_, parts_.every_id, space_->row.data(), draw_.executor);
    absl::StatusOr<Token> whole = FromRow();
    token ? Compare(*token != whole.value_or(-1)) : Count(&HeadCounts::whole_rows);
    return whole;
  }

 private:
  struct Workspace {
    internal::head::Pass pass;
    internal::Buffer<float> row;
    internal::Buffer<float> values;
    internal::Buffer<Token> ids;
  };

  void Count(uint64_t HeadCounts::* total, uint64_t more = 1) const {
    std::atomic_ref(parts_.counts.*total).fetch_add(more, std::memory_order_relaxed);
  }

  bool IsSparse(std::span<const uint32_t> mask) const {
    size_t allowed = 0;
    for (size_t i = 0; i < mask.size() && allowed <= rows_ / kSparse; ++i)
      allowed += std::popcount(mask[i]);
    return allowed <= rows_ / kSparse;
  }

  // Makes a row in which the other tokens are dead, and returns its lowest live logit.
  float OpenOnly(std::span<const uint32_t> mask) {
    size_t count = 0;
    for (size_t word = 0; word < mask.size(); ++word) {
      for (uint32_t bits = mask[word]; bits != 0; bits &= bits - 1) {
        if (const size_t id = 32 * word + std::countr_zero(bits); id < rows_)
          space_->ids[count++] = static_cast<Token>(id);
      }
    }
    Open({space_->ids.data(), count}, space_->values.data());
    std::fill_n(space_->row.data(), rows_, internal::kDead);
    float lowest = INFINITY;
    for (size_t i = 0; i < count; ++i) {
      const float logit = space_->row[space_->ids[i]] = space_->values[i];
      if (logit != internal::kDead) lowest = std::min(lowest, logit);
    }
    return lowest;
  }

  absl::StatusOr<Token> FromRow() {
    const std::span<const float> row(space_->row.data(), rows_);
    return sampler_.Peek(row, {.mask = draw_.mask,
                               .allows = draw_.allows ? internal::Borrow(*draw_.allows) : nullptr});
  }

  kbt::Logits Scan() {
    const internal::head::Screen& screen = parts_.screen;
    screen.Begin(state_.values, parts_.margin, space_->pass);
    float* const bounds = space_->pass.scanned.bounds;
    const size_t grain = kScannedPerTask / kTile / parts_.weights.width;
    InRuns(draw_.executor, screen.tiles(), grain, [&](size_t first, size_t end) {
      screen.Scan(space_->pass, first, end);
      float* const own = bounds + first * kTile;
      const size_t count = std::min(end * kTile, rows_) - first * kTile;
      parts_.AddBiasAndScale(own, count, [&](size_t i) { return first * kTile + i; });
      Cap(own, count);
    });
    return std::span<const float>(bounds, rows_);
  }

  void Cap(float* bounds, size_t count) const {
    if (parts_.soft_cap > 0)
      internal::head::ActiveKernels().cap_bounds(bounds, count, parts_.soft_cap);
  }

  void Bound(std::span<const Token> ids, float* bounds) const {
    InRuns(draw_.executor, ids.size(), kTightenedPerTask / parts_.weights.width,
           [&](size_t first, size_t end) {
             parts_.screen.Tighten(space_->pass, ids.subspan(first, end - first), bounds + first);
           });
    parts_.AddBiasAndScale(bounds, ids.size(), [&](size_t i) { return ids[i]; });
    Cap(bounds, ids.size());
  }

  void Tighten(std::span<const Token> ids, float* bounds) override {
    Count(&HeadCounts::tightened, ids.size());
    Bound(ids, bounds);
  }

  void Open(std::span<const Token> ids, float* logits) override {
    Count(&HeadCounts::opened, ids.size());
    parts_.Open(state_, ids, logits, draw_.executor);
  }

  // Both bounds of every token, whether or not the draw looked at them.
  void Compare(bool token_differs) const {
    Bound(parts_.every_id, space_->values.data());
    size_t failed = 0;
    for (const float* bounds : {space_->pass.scanned.bounds, space_->values.data()}) {
      for (size_t id = 0; id < rows_; ++id) failed += space_->row[id] > bounds[id];
    }
    Count(&HeadCounts::checked);
    Count(&HeadCounts::failed_bounds, failed);
    Count(&HeadCounts::different_tokens, token_differs);
  }

  const Parts& parts_;
  Sampler& sampler_;
  const HiddenState& state_;
  const HeadDraw& draw_;
  const size_t rows_;
  const internal::Scratch<Workspace> space_;
};

absl::StatusOr<Head> Head::Create(LogitMatrix given, const HeadOptions& options,
                                  const Executor& executor) {
  const kbt::Logits first = given[0];
  KBT_RETURN_IF_ERROR(CheckShape(given.rows(), first.size()));
  if (first.data() == nullptr) return Refuse("the weights are null");
  if (first.dtype() > DType::kBFloat16) return Refuse("the weights' type is unknown");
  const size_t bytes = BytesOf(first);
  const std::shared_ptr<char[]> memory(new char[given.rows() * bytes]);
  InRuns(&executor, given.rows(), kScannedPerTask / first.size(), [&](size_t from, size_t end) {
    for (size_t i = from; i < end; ++i)
      std::memcpy(memory.get() + i * bytes, given[i].data(), bytes);
  });
  const LogitMatrix weights(memory.get(), given.rows(), first.size(), first.dtype());
  const auto read = [weights, memory](Token id, float* values) {
    const kbt::Logits row = weights[id];
    if (row.dtype() == DType::kFloat32) {
      std::memcpy(values, row.data(), row.size() * sizeof(float));
    } else {
      for (size_t j = 0; j < row.size(); ++j) values[j] = row[j];
    }
  };
  const auto multiply = [weights, bytes](const HiddenState& state, std::span<const Token> ids,
                                         float* products) {
    const auto dot = internal::head::ActiveKernels().dot;
    internal::head::ForEachRow(
        ids, bytes, [&](Token id) { return weights[id].data(); },
        [&](size_t i, const void* row) {
          products[i] = dot(row, weights[0].dtype(), state.values.data(), state.values.size());
        });
  };
  KBT_ASSIGN_OR_RETURN(Head head, Create(HostWeights{weights.rows(), first.size(), read, multiply},
                                         options, executor));
  head.parts_->copy = weights;
  return head;
}

absl::StatusOr<Head> Head::Create(HostWeights weights, const HeadOptions& options,
                                  const Executor& executor) {
  KBT_RETURN_IF_ERROR(CheckOptions(weights, options));
  KBT_ASSIGN_OR_RETURN(internal::head::Screen screen,
                       internal::head::Screen::Make(weights, &executor));
  std::vector<Token> every_id(weights.rows);
  std::iota(every_id.begin(), every_id.end(), 0);
  return Head(
      std::make_shared<Parts>(Parts{std::move(weights),
                                    {options.bias.begin(), options.bias.end()},
                                    options.bias.empty() ? 0 : std::ranges::max(options.bias),
                                    options.scale,
                                    options.soft_cap,
                                    options.rounds_to_bfloat16,
                                    options.margin,
                                    std::move(every_id),
                                    std::move(screen)}));
}

absl::StatusOr<Token> Head::Peek(Sampler& sampler, const HiddenState& state,
                                 const HeadDraw& draw) const {
  KBT_RETURN_IF_ERROR(parts_->Check(state));
  return Parts::ScreenedDraw(*parts_, sampler, state, draw).Run();
}

absl::StatusOr<Token> Head::Sample(Sampler& sampler, const HiddenState& state,
                                   const HeadDraw& draw) const {
  KBT_ASSIGN_OR_RETURN(const Token token, Peek(sampler, state, draw));
  KBT_RETURN_IF_ERROR(sampler.Push(token));
  return token;
}

absl::Status Head::Logits(const HiddenState& state, std::span<float> row,
                          const Executor& executor) const {
  KBT_RETURN_IF_ERROR(parts_->Check(state));
  if (row.size() != rows())
    return Refuse("there is room for ", row.size(), " logits, not ", rows());
  parts_->Open(state, parts_->every_id, row.data(), &executor);
  return absl::OkStatus();
}

absl::Status Head::LogitsOf(const HiddenState& state, std::span<const Token> ids,
                            std::span<float> logits) const {
  KBT_RETURN_IF_ERROR(parts_->Check(state));
  KBT_RETURN_IF_ERROR(internal::CheckEachId(ids, rows(), "the list"));
  if (logits.size() != ids.size())
    return Refuse("there is room for ", logits.size(), " logits, not ", ids.size());
  parts_->Open(state, ids, logits.data(), nullptr);
  return absl::OkStatus();
}

bool Head::Holds(LogitMatrix weights) const {
  const std::optional<LogitMatrix>& copy = parts_->copy;
  const kbt::Logits first = weights[0];
  if (!copy || weights.rows() != rows() || first.size() != width() ||
      first.dtype() != (*copy)[0].dtype())
    return false;
  for (size_t i = 0; i < rows(); ++i) {
    if (std::memcmp(weights[i].data(), (*copy)[i].data(), BytesOf(first)) != 0) return false;
  }
  return true;
}

size_t Head::rows() const { return parts_->weights.rows; }
size_t Head::width() const { return parts_->weights.width; }
size_t Head::screen_bytes() const { return parts_->screen.bytes(); }

HeadCounts Head::counts() const {
  HeadCounts now;
  for (const auto& [name, member] : internal::head::kCounts)
    now.*member = std::atomic_ref(parts_->counts.*member).load(std::memory_order_relaxed);
  return now;
}

}  // namespace kbt
