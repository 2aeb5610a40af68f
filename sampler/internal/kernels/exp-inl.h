// Exponentials: to double precision, or several times cheaper in float.

// An exponential is one long chain of dependent steps. Taking each step for a few vectors at once
// keeps the CPU's pipes full, which is twice as fast as leaving that to its scheduler.
constexpr size_t kAbreast = 4;
template <class V>
using Group = std::array<V, kAbreast>;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares j.
#define KBT_ABREAST(j) HWY_UNROLL(4) for (size_t j = 0; j < kAbreast; ++j)

// The bits of each 2^(j / n), less what adding the rounded y to them will put in the mantissa.
template <class Bits, class T, size_t n>
constexpr std::array<Bits, n> PowersOfTwo(std::array<T, n> powers) {
  auto bits = std::bit_cast<std::array<Bits, n>>(powers);
  for (Bits j = 0; j < n; ++j) bits[j] -= (j << hwy::MantissaBits<T>()) / n;
  return bits;
}

// A recipe for 2^y: round y to kFractionBits, look up that power, and multiply by 1 + r * p(r) for
// the remainder r. p is a minimax or Chebyshev fit, highest term first. The result is exactly 1 at
// 0, so ties with the top weigh exactly 1.
struct RoughRecipe {  // Within 2e-4. The rest of kRoughError covers the rounding of levels.
  static constexpr int kFractionBits = 0;
  static constexpr float kTerms[] = {0.05575465f, 0.24203533f, 0.69314718f};
};

// Each of these two is within 4.5 * 2^-24, with its own roundings.
struct FloatPolynomialRecipe {
  static constexpr int kFractionBits = 0;
  static constexpr float kTerms[] = {0.0013264727f, 0.009671513f, 0.055507336f, 0.24022242f,
                                     0.693147f};
};

struct FloatTableRecipe {
  static constexpr int kFractionBits = 5;
  static constexpr float kTerms[] = {0.24022654f, 0.6931573f};
  static constexpr auto kPowers = PowersOfTwo<uint32_t>(
      std::array{1.0f,       1.0218972f, 1.0442737f, 1.0671405f, 1.0905077f, 1.1143868f, 1.1387886f,
                 1.1637249f, 1.1892071f, 1.2152474f, 1.2418578f, 1.269051f,  1.2968396f, 1.3252367f,
                 1.3542556f, 1.38391f,   1.4142135f, 1.4451808f, 1.4768262f, 1.5091645f, 1.5422108f,
                 1.5759809f, 1.6104903f, 1.6457555f, 1.6817929f, 1.7186193f, 1.7562522f, 1.7947091f,
                 1.8340081f, 1.8741677f, 1.9152066f, 1.9571441f});
};

struct PolynomialRecipe {  // Within 1e-15.
  static constexpr int kFractionBits = 0;
  static constexpr double kTerms[] = {7.070977866508138e-09,  1.0205905413765595e-07,
                                      1.3215451633221434e-06, 1.5252672924850737e-05,
                                      0.00015403530424776529, 0.0013333558200794592,
                                      0.009618129107618665,   0.05550410866465167,
                                      0.24022650695910075,    0.6931471805599462};
};

struct TableRecipe {  // Within 1e-14.
  static constexpr int kFractionBits = 4;
  static constexpr double kTerms[] = {0.0013333744338239965, 0.009618317140580765,
                                      0.05550410866027587, 0.24022650691319414, 0.6931471805599453};
  static constexpr auto kPowers = PowersOfTwo<uint64_t>(
      std::array{1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916, 1.189207115002721,
                 1.241857812073484, 1.2968395546510096, 1.3542555469368927, 1.4142135623730951,
                 1.4768261459394993, 1.5422108254079407, 1.6104903319492543, 1.681792830507429,
                 1.7562521603732995, 1.8340080864093424, 1.9152065613971474});
};

// A table takes two registers.
using FloatRecipe = std::conditional_t<kLanes == 16, FloatTableRecipe, FloatPolynomialRecipe>;
using ExactRecipe = std::conditional_t<kLanes == 16, TableRecipe, PolynomialRecipe>;

// Adding this to y leaves the rounded y in the low bits.
template <class Recipe, class T>
constexpr auto kRounder =
    static_cast<T>(uint64_t{3} << (hwy::MantissaBits<T>() - Recipe::kFractionBits - 1));

// 2^(x * scale - offset), where that is a normal number; anything elsewhere. `rounder` is kRounder
// less the offset, which must be a rounded y.
template <class Recipe, class D, class T = hn::TFromD<D>, class V = hn::Vec<D>>
HWY_INLINE Group<V> Exp2(D d, const Group<V>& x, V scale, V rounder) {
  constexpr int kShift = hwy::MantissaBits<T>() - Recipe::kFractionBits;
  const hn::RebindToUnsigned<D> du;
  Group<V> rounded;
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
      constexpr size_t kSize = Recipe::kPowers.size();
      // AVX-512 ignores the high bits of an index.
      const auto index = kHasMaskRegisters ? steps : hn::And(steps, hn::Set(du, kSize - 1));
      const auto power = hn::TwoTablesLookupLanes(du, hn::LoadU(du, &Recipe::kPowers[0]),
                                                  hn::LoadU(du, &Recipe::kPowers[kSize / 2]),
                                                  hn::IndicesFromVec(du, index));
      sum[j] = hn::Mul(sum[j], hn::BitCast(d, hn::Add(power, hn::ShiftLeft<kShift>(steps))));
    }
  }
  return sum;
}

template <class Recipe, class D, class V = hn::Vec<D>>
HWY_INLINE Group<V> Exp2(D d, const Group<V>& x, V scale) {
  return Exp2<Recipe>(d, x, scale, hn::Set(d, kRounder<Recipe, hn::TFromD<D>>));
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
