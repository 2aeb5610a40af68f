// Exponentials: to double precision, or several times cheaper in float.

// An exponential is one long chain of dependent steps. Taking each step for a few vectors at once
// keeps the CPU's pipes full, which is twice as fast as leaving that to its scheduler.
constexpr size_t kAbreast = 4;
template <class V>
using Group = std::array<V, kAbreast>;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares j.
#define KBT_ABREAST(j) HWY_UNROLL(4) for (size_t j = 0; j < kAbreast; ++j)

// A recipe for 2^y: round y to kFractionBits, look up that power, and multiply by 1 + r * p(r) for
// the remainder r. p is a minimax or Chebyshev fit, highest term first. The result is exactly 1 at
// 0, so ties with the top weigh exactly 1.
struct RoughRecipe {  // Within 2e-4. The rest of kRoughError covers the rounding of levels.
  static constexpr int kFractionBits = 0;
  static constexpr float kTerms[] = {0.05575465f, 0.24203533f, 0.69314718f};
};

struct FloatRecipe {  // Within 3.3e-6, with its own roundings.
  static constexpr int kFractionBits = 0;
  static constexpr float kTerms[] = {0.00958285574f, 0.0559064671f, 0.240240991f, 0.693124175f};
};

struct PolynomialRecipe {  // Within 1e-15.
  static constexpr int kFractionBits = 0;
  static constexpr double kTerms[] = {7.070977866508138e-09,  1.0205905413765595e-07,
                                      1.3215451633221434e-06, 1.5252672924850737e-05,
                                      0.00015403530424776529, 0.0013333558200794592,
                                      0.009618129107618665,   0.05550410866465167,
                                      0.24022650695910075,    0.6931471805599462};
};

struct TableRecipe {  // Within 1e-14, for targets that hold the table in two registers.
  static constexpr int kFractionBits = 4;
  static constexpr double kTerms[] = {0.0013333744338239965, 0.009618317140580765,
                                      0.05550410866027587, 0.24022650691319414, 0.6931471805599453};
  // 2^(j / 16), less what adding the rounded y to its bits will put in the mantissa.
  static constexpr auto kPowers = [] {
    auto bits = std::bit_cast<std::array<uint64_t, 16>>(
        std::array{1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
                   1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927,
                   1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
                   1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474});
    for (uint64_t j = 0; j < 16; ++j) bits[j] -= j << 48;
    return bits;
  }();
};

using ExactRecipe = std::conditional_t<kLanes == 16, TableRecipe, PolynomialRecipe>;

// 2^(x * scale), where that is a normal number; anything elsewhere.
template <class Recipe, class D, class T = hn::TFromD<D>, class V = hn::Vec<D>>
HWY_INLINE Group<V> Exp2(D d, const Group<V>& x, V scale) {
  constexpr int kShift = hwy::MantissaBits<T>() - Recipe::kFractionBits;
  const hn::RebindToUnsigned<D> du;
  const V rounder = hn::Set(d, static_cast<T>(uint64_t{3} << (kShift - 1)));
  Group<V> rounded;  // Adding `rounder` leaves the rounded y in the low bits.
  Group<V> r;
  Group<V> sum;
  KBT_ABREAST(j) rounded[j] = hn::MulAdd(x[j], scale, rounder);
  KBT_ABREAST(j) r[j] = hn::MulAdd(x[j], scale, hn::Sub(rounder, rounded[j]));
  KBT_ABREAST(j) sum[j] = hn::Set(d, Recipe::kTerms[0]);
  constexpr size_t kCount = std::size(Recipe::kTerms);
  HWY_UNROLL(16)
  for (size_t i = 1; i <= kCount; ++i) {
    const V term = hn::Set(d, i < kCount ? Recipe::kTerms[i] : 1);
    KBT_ABREAST(j) sum[j] = hn::MulAdd(sum[j], r[j], term);
  }
  KBT_ABREAST(j) {
    const auto steps = hn::BitCast(du, rounded[j]);
    if constexpr (Recipe::kFractionBits == 0) {
      sum[j] = hn::BitCast(d, hn::Add(hn::BitCast(du, sum[j]), hn::ShiftLeft<kShift>(steps)));
    } else {
      const auto power = hn::TwoTablesLookupLanes(
          du, hn::LoadU(du, &Recipe::kPowers[0]), hn::LoadU(du, &Recipe::kPowers[8]),
          hn::IndicesFromVec(du, hn::And(steps, hn::Set(du, 15))));
      sum[j] = hn::Mul(sum[j], hn::BitCast(d, hn::Add(power, hn::ShiftLeft<kShift>(steps))));
    }
  }
  return sum;
}

constexpr size_t kDoubles = kLanes / 2;

HWY_INLINE VD LoadAsDouble(const float* logits) {
  return hn::PromoteTo(dd, hn::LoadU(hn::Rebind<float, DD>(), logits));
}

// Calls visit(i, counts, logit - top, weight) for each vector of a block. Where `counts` is false
// the true weight is 0, and the other two hold anything.
template <class Visit>
HWY_INLINE void ForEachWeight(const float* logits, double top, double temperature, Visit visit) {
  const VD lowest = hn::Set(dd, kLowestLevel * temperature);
  const VD scale = hn::Set(dd, std::numbers::log2e / temperature);
  for (size_t i = 0; i < kBlock; i += kAbreast * kDoubles) {
    Group<VD> gaps;
    KBT_ABREAST(j) gaps[j] = hn::Sub(LoadAsDouble(logits + i + j * kDoubles), hn::Set(dd, top));
    const Group<VD> weights = Exp2<ExactRecipe>(dd, gaps, scale);
    KBT_ABREAST(j) visit(i + j * kDoubles, hn::Ge(gaps[j], lowest), gaps[j], weights[j]);
  }
}

// Calls visit(i, logits, weights) for each vector, on to a multiple of 64 values.
template <class Visit>
HWY_INLINE void ForEachRoughWeight(const float* logits, size_t count, float top, float temperature,
                                   Visit visit) {
  // Z is at least 1, so it does no harm if a whole row weighs e^-44 a token and not less.
  const VF lowest = hn::Set(df, -44 * temperature);
  const VF scale = hn::Set(df, std::numbers::log2e_v<float> / temperature);
  for (size_t i = 0; i < count; i += kAbreast * kLanes) {
    Group<VF> gaps;
    KBT_ABREAST(j)
    gaps[j] = hn::Max(hn::Sub(hn::LoadU(df, logits + i + j * kLanes), hn::Set(df, top)), lowest);
    const Group<VF> weights = Exp2<RoughRecipe>(df, gaps, scale);
    KBT_ABREAST(j) visit(i + j * kLanes, hn::LoadU(df, logits + i + j * kLanes), weights[j]);
  }
}
