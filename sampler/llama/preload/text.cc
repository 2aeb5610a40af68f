#include "sampler/llama/preload/text.h"

#include <utility>

namespace kbt::preload {

std::unique_lock<std::mutex> Text::Claim(bool alone) {
  std::unique_lock lock(shared_->mutex);
  if (shared_.use_count() > 1 && (alone || shared_->sampler.output().size() > length_)) {
    auto own = std::make_shared<Shared>(shared_->sampler);
    lock = std::unique_lock(own->mutex);
    shared_ = std::move(own);
  }
  shared_->sampler.Restore(latest_).IgnoreError();
  return lock;
}

void Text::Accept(Token token) {
  if (token != -1 || !has_begun_) unpushed_.push_back(token);
}

void Text::Reset() {
  has_begun_ = false;
  unpushed_.clear();
}

absl::StatusOr<Token> Text::Draw(const std::function<absl::StatusOr<Token>(Sampler&)>& peek) {
  const auto lock = Claim(/*alone=*/!has_begun_);
  Sampler& sampler = shared_->sampler;
  absl::Status status;
  if (std::exchange(has_begun_, true)) {
    for (const Token token : unpushed_) status.Update(sampler.Push(token));
  } else {
    status = sampler.Reset(unpushed_);
  }
  unpushed_.clear();
  length_ = sampler.output().size();
  absl::StatusOr<Token> token = status.ok() ? peek(sampler) : status;
  latest_ = sampler.checkpoint();
  return token;
}

void Text::LookBack(const std::function<void(Sampler&)>& look) {
  const auto lock = Claim(/*alone=*/false);
  look(shared_->sampler);
}

void Text::LookAhead(const std::function<void(Sampler&)>& look) {
  if (!has_begun_) return;
  const auto lock = Claim(/*alone=*/false);
  for (const Token token : unpushed_) shared_->sampler.Push(token).IgnoreError();
  look(shared_->sampler);
  shared_->sampler.Restore(latest_).IgnoreError();
}

void Text::RenewNoise() {
  const auto lock = Claim(/*alone=*/true);
  shared_->sampler.Discard();
  latest_ = shared_->sampler.checkpoint();
}

}  // namespace kbt::preload
