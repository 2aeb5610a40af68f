#include "sampler/internal/draw/plain_row.h"

#include "sampler/internal/draw/workspace.h"
#include "sampler/internal/rules/formulas.h"

namespace kbt::internal {

absl::StatusOr<PlainRow> PlainRow::Open(Logits logits) {
  PlainRow row;
  KBT_RETURN_IF_ERROR(row.space_->OpenPlain(logits));
  return row;
}

absl::StatusOr<PlainRow> PlainRow::OpenUnmasked(Logits logits, double temperature) {
  KBT_ASSIGN_OR_RETURN(PlainRow row, Open(logits));
  row.space_->plain_row.set_floor(FloorOfFiniteMasks(row.top().logit, temperature));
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
Moments PlainRow::WeighAt(double temperature, double error) const {
  return space_->candidates.WeighAt(temperature, error);
}

PlainRow::Weights PlainRow::Exponentiate(double temperature) const {
  const RowView& row = space_->plain_row.view();
  double* weights = space_->weights.Fit(row.size);
  return {weights, ActiveKernels().exponentiate(row, top().logit, temperature, weights)};
}

}  // namespace kbt::internal
