// Times rival functions side by side, with Google Benchmark.

#ifndef KBT_BENCH_TIMING_H_
#define KBT_BENCH_TIMING_H_

#include <cstddef>
#include <functional>
#include <map>
#include <string>

namespace kbt::bench {

// Takes Google Benchmark's own flags out of the arguments.
void InitTiming(int& argc, char** argv);

// Each function handles the row with the given index, and the indices go round below `rows`, in
// whole batches. Repetitions of all the functions are shuffled together, so that a slow spell of
// the machine falls on all alike. Returns the median microseconds a row, by name.
using Contenders = std::map<std::string, std::function<void(size_t)>>;
std::map<std::string, double> Time(const Contenders& contenders, size_t rows, size_t batch);

// Of 2,000 calls, each timed alone, in microseconds.
double Percentile99(const std::function<void(size_t)>& handle, size_t rows);

}  // namespace kbt::bench

#endif  // KBT_BENCH_TIMING_H_
