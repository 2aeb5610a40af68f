// Prints one table of how long a token takes. docs/performance.md has the method.

#include <cmath>
#include <cstdio>
#include <exception>
#include <set>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "bench/contest.h"
#include "bench/scaling.h"
#include "bench/serving.h"
#include "bench/timing.h"
#include "sampler/simd.h"

namespace kbt::bench {
namespace {

constexpr size_t kLarge = 119'000;  // The least vocabulary of the headline figures.
constexpr size_t kLlama3 = 128'256;

struct Table {
  std::string rows_filter;
  std::string setting_filter;
  bool without_peers = false;

  std::vector<Setting> Chosen(std::vector<Setting> settings) const {
    std::erase_if(settings,
                  [&](const Setting& s) { return !absl::StrContains(s.name, setting_filter); });
    return settings;
  }

  void Add(const Source& source, const std::vector<Setting>& all, size_t megabytes = 8,
           DType type = DType::kFloat32) const {
    const std::vector<Setting> settings = Chosen(all);
    if (source.rows.empty() || settings.empty()) return;
    const std::string name =
        absl::StrCat(source.name, megabytes == 8 ? "" : absl::StrCat(", ", megabytes, " MB"),
                     type == DType::kFloat32   ? ""
                     : type == DType::kFloat16 ? ", f16"
                                               : ", bf16");
    if (!absl::StrContains(name, rows_filter)) return;
    const Rotation rotation(source, megabytes, type);
    Print(name, rotation, RunContest(rotation, settings, !without_peers));
  }

  void AddEngine(const std::string& gguf) const {
    Engine engine(gguf);
    const Rotation& rows = engine.rows();
    for (const auto& all : {CommonSettings(), FeatureSettings(), RepeatSettings()})
      Print("in llama.cpp", rows, RunContest(rows, Chosen(all), !without_peers, &engine));
    Print("in llama.cpp", rows, TimeOtherCalls(rows, &engine));
  }

  static void Print(const std::string& name, const Rotation& rotation,
                    const std::vector<Result>& results) {
    const auto bytes =
        static_cast<double>(rotation.size() * (rotation.Row(0).dtype() == DType::kFloat32 ? 4 : 2));
    for (const Result& r : results) {
      const auto lead = [&](double peer) {
        return peer > 0 ? absl::StrFormat("%.0f", peer / r.kbt) : "-";
      };
      absl::PrintF("| %-48s | %6d | %-23s | %7.2f | %7.0f | %5.1f | %6.2f | %6s | %6s | %9s |\n",
                   name, rotation.size(), r.setting, r.kbt, 1e6 / r.kbt, bytes / r.kbt / 1e3,
                   r.kbt / r.read,
                   r.kbt_p99 > 0 ? absl::StrFormat("%.1f", r.kbt_p99 / r.read) : "-",
                   lead(r.scalar), lead(r.llama));
    }
    std::fflush(stdout);
  }
};

void Run(std::set<std::string> suites, const Table& table, const std::string& gguf) {
  const std::vector<Source> real = RealSources();
  std::vector<Source> large;
  std::ranges::copy_if(real, std::back_inserter(large),
                       [](const Source& s) { return s.rows[0].size() >= kLarge; });
  if (large.empty()) {
    std::fputs("No large real rows are cached; tools/save_rows.py makes them.\n", stderr);
    large.push_back(Broad(kLlama3));
  }
  if (suites.erase("batches") > 0) PrintBatches(Resized(large.back(), kLlama3));
  if (suites.erase("shards") > 0) PrintShards(Resized(large.back(), 262'144), 8);
  if (suites.erase("scaling") > 0) PrintScaling(large.back());
  if (suites.empty()) return;
  absl::PrintF(
      "SIMD target %s, one core, 8 MB of rows unless stated. Under \"read\" is kbt's time over "
      "that of a bare read of the\n"
      "float32 rows, and under \"p99\" the same for its 99th percentile; under \"scalar\" and "
      "\"llama.cpp\", how many times faster kbt is.\n\n",
      SimdTarget());
  absl::PrintF(
      "| %-48s | %6s | %-23s | %7s | %7s | %5s | %6s | %6s | %6s | %9s "
      "|\n|---|--:|---|--:|--:|--:|--:|--:|--:|--:|\n",
      "rows", "size", "setting", "us", "token/s", "GB/s", "read", "p99", "scalar", "llama.cpp");

  if (suites.contains("engine")) table.AddEngine(gguf);
  for (const Source& source : real) {
    if (suites.contains("near")) table.Add(source, CommonSettings(), 1);
    if (suites.contains("real")) table.Add(source, CommonSettings());
    if (suites.contains("features")) table.Add(source, FeatureSettings());
    if (suites.contains("repeats")) table.Add(source, RepeatSettings());
    if (suites.contains("calls")) {
      const Rotation rotation(source, 8);
      Table::Print(source.name, rotation, TimeOtherCalls(rotation));
    }
    if (!suites.contains("bands")) continue;
    for (const auto& [low, high] : {std::pair(0.0, 1.0), {1.0, 3.0}, {3.0, INFINITY}})
      table.Add(Band(source, low, high), CommonSettings());
  }
  for (const Source& source : large) {
    if (suites.contains("memory")) table.Add(source, CommonSettings(), 256);
    if (suites.contains("hostile")) table.Add(source, HostileSettings());
    if (!suites.contains("types")) continue;
    for (const DType type : {DType::kBFloat16, DType::kFloat16})
      table.Add(source, CommonSettings(), 8, type);
  }
  if (suites.contains("synthetic")) {
    for (const size_t size : {32'000, 50'257, 128'256, 151'936, 262'144}) {
      table.Add(Peaked(size), CommonSettings());
      table.Add(Broad(size), CommonSettings());
    }
  }
  if (suites.contains("hostile")) {
    std::vector<Setting> all = CommonSettings();
    std::ranges::copy(HostileSettings(), std::back_inserter(all));
    for (const Source& source : Hostile(kLlama3)) table.Add(source, all);
  }
}

int Main(int argc, char** argv) {
  InitTiming(argc, argv);
  std::set<std::string> suites = {"real", "bands", "memory", "synthetic", "features", "calls"};
  Table table;
  std::string target(SimdTarget());
  std::string gguf;
  CLI::App app("Times kbt beside a bare read, a scalar sampler and llama.cpp.");
  app.add_option("SUITE", suites, "Default: the first six")
      ->check(
          CLI::IsMember({"real", "bands", "memory", "synthetic", "features", "calls", "types",
                         "repeats", "near", "engine", "hostile", "batches", "shards", "scaling"}));
  app.add_option("--rows", table.rows_filter, "Only rows whose name has this text");
  app.add_option("--setting", table.setting_filter, "Only settings whose name has this text");
  app.add_option("--simd", target, "A lower SIMD target, for kbt and for the bare read");
  app.add_option("--model", gguf, "The GGUF file of the suite `engine`");
  app.add_flag("--no-peers", table.without_peers, "Skips the slow contenders");
  CLI11_PARSE(app, argc, argv);
  if (const absl::Status status = SetSimdTarget(target); !status.ok())
    throw std::runtime_error(std::string(status.message()));
  Run(suites, table, gguf);
  return 0;
}

}  // namespace
}  // namespace kbt::bench

int main(int argc, char** argv) {
  try {
    return kbt::bench::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
