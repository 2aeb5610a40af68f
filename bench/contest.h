// What kbt's Google Benchmark programs share. docs/performance.md has the method.

#ifndef KBT_BENCH_CONTEST_H_
#define KBT_BENCH_CONTEST_H_

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/rotation.h"
#include "bench/settings.h"
#include "benchmark/benchmark.h"

namespace kbt::bench {

// Made at first use and shared by copies, so that a filtered run makes only what it times.
template <class T>
class Lazy {
 public:
  explicit Lazy(std::function<T()> make)
      : make_(std::make_shared<std::function<T()>>(std::move(make))) {}
  T& operator*() const { return *value_ ? **value_ : value_->emplace((*make_)()); }

 private:
  std::shared_ptr<std::function<T()>> make_;  // It may hold a file's rows.
  std::shared_ptr<std::optional<T>> value_ = std::make_shared<std::optional<T>>();
};

// The rows that some contenders share.
struct Track {
  std::string name;  // It ends their names, as in "f32/32000".
  Lazy<Rotation> rotation;
};
Track TrackOf(const std::string& name, const Lazy<Rows>& rows, DType type = DType::kFloat32,
              size_t megabytes = 8);

// A contender makes a Draw, which handles the row with the given index.
using Draw = std::function<void(size_t row, benchmark::State& state)>;
using Contender = std::function<Draw(const Rotation&)>;

// Throws if a token is not the scalar reference's, before anything is timed.
Contender Kbt(const Setting& setting);
Draw Read(const Rotation& rotation);
Draw Textbook(const Rotation& rotation);

// Registers "NAME/TRACK", for which an item is a token. With `p99`, the counter p99_us is the
// 99th percentile of 2,000 further draws, each timed alone.
void Enter(const std::string& name, const Contender& contender, const Track& track,
           bool p99 = false);

// One vocabulary's rows, named by their size.
struct Source {
  std::string name;
  Lazy<Rows> rows;
};

// The whole of main. `enter` is given the rows of each --rows=FILE, or without any, synthetic rows
// of each of the `sizes`.
int Main(int argc, char** argv, std::initializer_list<size_t> sizes,
         const std::function<void(const std::vector<Source>&)>& enter);

}  // namespace kbt::bench

#endif  // KBT_BENCH_CONTEST_H_
