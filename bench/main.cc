// Tokens a second for each common setting, beside a bare read and the textbook sampler.

#include "bench/contest.h"

namespace kbt::bench {
namespace {

void EnterAll(const std::vector<Source>& sources) {
  for (const DType type : {DType::kFloat32, DType::kBFloat16}) {
    for (const Source& source : sources) {
      const Track track = TrackOf(source.name, source.rows, type);
      Enter("read", Read, track);
      Enter("textbook", Textbook, track);
      for (const Setting& setting : CommonSettings())
        Enter("kbt/" + setting.name, Kbt(setting), track);
    }
  }
}

}  // namespace
}  // namespace kbt::bench

int main(int argc, char** argv) {
  return kbt::bench::Main(argc, argv, {32'000, 50'257, 128'256, 262'144, 524'288, 1'000'000},
                          kbt::bench::EnterAll);
}
