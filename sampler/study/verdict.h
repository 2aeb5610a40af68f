// What a study's columns come to, in words.

#ifndef KBT_SAMPLER_STUDY_VERDICT_H_
#define KBT_SAMPLER_STUDY_VERDICT_H_

#include <string>
#include <string_view>

#include "sampler/study/page.h"

namespace kbt::study {

std::string_view VerdictOn(const Json& setting);  // "safe", "loops", "risky" or "noise".

// Of settings that have their verdicts. It numbers them from 1.
std::string Sentence(const Json& settings);

}  // namespace kbt::study

#endif  // KBT_SAMPLER_STUDY_VERDICT_H_
