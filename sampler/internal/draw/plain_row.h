// A row with no mask, edit or cut, open for sums and ranks at any temperature.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_PLAIN_ROW_H_
#define KBT_SAMPLER_INTERNAL_DRAW_PLAIN_ROW_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/rules/rank.h"
#include "sampler/logits.h"

namespace kbt::internal {

struct Workspace;

// It borrows the thread's workspace, so a second one, or a draw meanwhile, has to allocate.
// Temperatures must be above 0.
class PlainRow {
 public:
  // Fails as a draw would. The logits must outlive the result.
  static absl::StatusOr<PlainRow> Open(Logits logits);
  // The logprob of a token of this row, to kEstimateError, as a draw reports it.
  static absl::StatusOr<double> LogprobOf(Logits logits, Token id, double temperature);
  // As Open, less the finite masks at this temperature, for a search that may go far above it.
  static absl::StatusOr<PlainRow> OpenUnmasked(Logits logits, double temperature = 1);
  PlainRow(PlainRow&&) noexcept;
  ~PlainRow();

  size_t vocab_size() const;
  Entry top() const;
  float At(Token id) const;
  Entry Nth(size_t rank) const;  // From 1; the last token if there are fewer.
  size_t CountThrough(Entry last) const;

  // Of the levels.
  double LogZAt(double temperature) const;
  Moments WeighAt(double temperature) const;

  // The probability of each id up to the row's last.
  std::vector<double> Softmax(double temperature) const;

 private:
  PlainRow();

  Scratch<Workspace> space_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_PLAIN_ROW_H_
