#include "sampler/internal/draw/plain_row.h"

#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/rules/formulas.h"

namespace kbt::internal {

absl::StatusOr<PlainRow> PlainRow::Open(Logits logits) {
  PlainRow row;
  KBT_RETURN_IF_ERROR(row.space_->OpenPlain(logits));
  return row;
}

absl::StatusOr<double> PlainRow::LogprobOf(Logits logits, Token id, double temperature) {
  const PlainRow row;
  KBT_RETURN_IF_ERROR(row.space_->OpenPlain(logits, 0, {Sums::kWeights, temperature}));
  KBT_RETURN_IF_ERROR(CheckId(id, row.vocab_size(), "the list"));
  return Level(row.At(id), row.top().logit, temperature) -
         row.space_->candidates.EstimateAt(Sums::kWeights, temperature).log_z;
}

absl::StatusOr<PlainRow> PlainRow::OpenUnmasked(Logits logits, double temperature) {
  KBT_ASSIGN_OR_RETURN(PlainRow row, Open(logits));
  row.space_->plain_row.RaiseFloor(FloorOfFiniteMasks(row.top().logit, temperature));
  row.space_->candidates.KeepThrough(row.space_->plain_row.last());
  return row;
}

PlainRow::PlainRow() = default;
PlainRow::PlainRow(PlainRow&&) noexcept = default;
PlainRow::~PlainRow() = default;

size_t PlainRow::vocab_size() const { return space_->plain_row.vocab_size(); }
Entry PlainRow::top() const { return space_->candidates.top(); }
float PlainRow::At(Token id) const { return space_->plain_row.At(id); }
Entry PlainRow::Nth(size_t rank) const { return space_->candidates.Nth(rank); }
size_t PlainRow::CountThrough(Entry last) const { return space_->candidates.CountThrough(last); }
double PlainRow::LogZAt(double temperature) const { return space_->candidates.LogZAt(temperature); }
Moments PlainRow::WeighAt(double temperature) const {
  return space_->candidates.WeighAt(temperature);
}

std::vector<double> PlainRow::Softmax(double temperature) const {
  const RowView& row = space_->plain_row.view();
  std::vector<double> weights(RoundUp(row.size, kBlock));
  const Kernels& kernels = ActiveKernels();
  kernels.normalise(weights, kernels.exponentiate(row, top().logit, temperature, weights.data()));
  weights.resize(row.size);
  return weights;
}

}  // namespace kbt::internal
