#include "bench/rotation.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/support/rows.h"

namespace kbt::bench {

Rows SyntheticRows(size_t size) {
  Rows rows(16, std::vector<float>(size));
  testing::Dice dice(size);
  for (size_t i = 0; i < rows.size(); ++i) {
    const double certainty = 1 - static_cast<double>(i) / static_cast<double>(rows.size() - 1);
    const double head = 15 + 8 * certainty;
    const double slope = 1.2 + certainty;
    for (float& logit : rows[i]) logit = static_cast<float>(2.2 * dice.Normal());
    // Tokenizers give common tokens low ids.
    for (int rank = 1; rank <= 2000; ++rank) {
      const auto id =
          static_cast<size_t>(static_cast<double>(size) * std::pow(dice.Between(0, 1), 3));
      rows[i][id] = static_cast<float>(head - slope * std::log(rank) + 0.3 * dice.Normal());
    }
  }
  return rows;
}

Rows Resized(Rows rows, size_t size) {
  for (std::vector<float>& row : rows) {
    const size_t lag = std::min(row.size(), size - std::min(size, row.size()));
    while (row.size() < size) row.push_back(row[row.size() - lag]);
    row.resize(size);
  }
  return rows;
}

Rotation::Rotation(const Rows& rows, size_t megabytes, DType type)
    : size_(rows[0].size()), type_(type), stride_((row_bytes() + 63) / 64) {
  const auto rows_in = [&](size_t mb) {
    return std::max<size_t>(1, ((mb << 20) + row_bytes() / 2) / row_bytes());
  };
  count_ = rows_in(megabytes);
  distinct_ = std::min({rows_in(8), count_, rows.size()});
  lines_.resize(count_ * stride_);
  for (size_t i = 0; i < count_; ++i) {
    const testing::TypedRow row(rows[(2 * (i % distinct_) + 1) * rows.size() / (2 * distinct_)],
                                type);
    std::memcpy(&lines_[i * stride_], row.logits().data(), row_bytes());
  }
}

}  // namespace kbt::bench
