#include "bench/rotation.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "sampler/softmax.h"
#include "tests/support/rows.h"
#include "tools/cli/io/rows.h"

namespace kbt::bench {
namespace {

namespace fs = std::filesystem;
using testing::Dice;
using testing::Shape;

constexpr size_t kSyntheticRows = 16;

fs::path CacheFolder() {
  if (const char* folder = std::getenv("KBT_CACHE")) return folder;
  if (const char* folder = std::getenv("XDG_CACHE_HOME")) return fs::path(folder) / "kbt";
  const char* home = std::getenv("HOME");
  return fs::path(home ? home : "") / ".cache/kbt";
}

double Entropy(const std::vector<float>& row) {
  double entropy = 0;
  for (const std::vector<double> all = Softmax(row).value(); const double p : all)
    entropy -= p > 0 ? p * std::log(p) : 0;
  return entropy;
}

Source Synthetic(std::string_view name, size_t size, double head, double slope) {
  Source source = {absl::StrCat("synthetic ", name),
                   Rows(kSyntheticRows, std::vector<float>(size))};
  Dice dice(size);
  for (std::vector<float>& row : source.rows) {
    for (float& logit : row) logit = static_cast<float>(2.2 * dice.Normal());
    // Tokenizers give common tokens low ids.
    for (int rank = 1; head > 0 && rank <= 2000; ++rank) {
      const auto id =
          static_cast<size_t>(static_cast<double>(size) * std::pow(dice.Between(0, 1), 3));
      row[id] = static_cast<float>(head - slope * std::log(rank) + 0.3 * dice.Normal());
    }
  }
  return source;
}

}  // namespace

std::vector<Source> RealSources() {
  std::vector<Source> sources;
  std::error_code no_cache;
  for (const fs::path& folder : fs::directory_iterator(CacheFolder() / "rows", no_cache)) {
    sources.push_back(
        {folder.filename(), io::Rows::FromFile(folder / "logits.npy").value().ReadAll().value()});
  }
  if (std::ranges::count(sources, "gpt2", &Source::name) == 0)
    sources.push_back({"gpt2", testing::RealRows()});
  std::ranges::sort(sources, {}, [](const Source& source) { return source.rows[0].size(); });
  return sources;
}

Source Band(const Source& source, double low, double high) {
  Source band = {absl::StrCat(source.name, ", entropy ", low,
                              std::isinf(high) ? " and up" : absl::StrCat(" to ", high)),
                 {}};
  std::ranges::copy_if(source.rows, std::back_inserter(band.rows),
                       [&](const std::vector<float>& row) {
                         const double entropy = Entropy(row);
                         return entropy >= low && entropy < high;
                       });
  return band;
}

Source Resized(const Source& source, size_t size) {
  Source resized = {absl::StrCat(source.name, ", resized"), source.rows};
  for (std::vector<float>& row : resized.rows) {
    const size_t lag = std::min(row.size(), size - std::min(size, row.size()));
    while (row.size() < size) row.push_back(row[row.size() - lag]);
    row.resize(size);
  }
  return resized;
}

Source Peaked(size_t size) { return Synthetic("peaked", size, 23, 2.2); }
Source Broad(size_t size) { return Synthetic("broad", size, 15, 1.2); }
Source Flat(size_t size) { return Synthetic("flat", size, 0, 0); }

std::vector<Source> Hostile(size_t size) {
  std::vector<Source> sources = {Flat(size)};
  Dice dice(size);
  for (const auto& [name, shape] : {std::pair("constant", Shape::kConstant),
                                    {"rising", Shape::kRising},
                                    {"tied", Shape::kTied}}) {
    Source& source =
        sources.emplace_back(Source{absl::StrCat("synthetic ", name), Rows(kSyntheticRows)});
    for (std::vector<float>& row : source.rows) row = MakeRow(shape, size, dice);
  }
  return sources;
}

Rotation::Rotation(const Source& source, size_t megabytes, DType type)
    : size_(source.rows[0].size()), stride_((size_ + 31) / 32 * 2), type_(type) {
  const auto rows_in = [&](size_t mb) {
    return std::max<size_t>(1, ((mb << 20) + 2 * size_) / (4 * size_));
  };
  count_ = rows_in(megabytes);
  distinct_ = std::min({rows_in(8), count_, source.rows.size()});
  floats_.resize(count_ * stride_);
  if (type != DType::kFloat32) narrow_.resize(count_ * stride_ / 2);
  for (size_t i = 0; i < count_; ++i) {
    const std::vector<float>& row =
        source.rows[(2 * (i % distinct_) + 1) * source.rows.size() / (2 * distinct_)];
    std::memcpy(&floats_[i * stride_], row.data(), 4 * size_);
    if (narrow_.empty()) continue;
    std::memcpy(&narrow_[i * stride_ / 2], testing::TypedRow(row, type).logits().data(), 2 * size_);
  }
}

}  // namespace kbt::bench
