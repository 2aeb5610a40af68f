// What kbt has done in this process, for the log: once a minute while it draws, and at exit.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_SUMMARY_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_SUMMARY_H_

#include <chrono>

namespace kbt::preload::summary {

using Clock = std::chrono::steady_clock;

void Start();
void Drew(Clock::time_point start, bool is_marked);
void BrokeLoop();
void Refused();
void Failed();
void ExitWithFailure();  // When the program does exit, since it could not report an error.

}  // namespace kbt::preload::summary

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_SUMMARY_H_
