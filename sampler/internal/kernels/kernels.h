// The row primitives, once for each instruction set. All Highway code lies behind this table.

#ifndef KBT_SAMPLER_INTERNAL_KERNELS_KERNELS_H_
#define KBT_SAMPLER_INTERNAL_KERNELS_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "sampler/internal/rules/noise.h"
#include "sampler/internal/rules/rank.h"
#include "sampler/logits.h"

namespace kbt::internal {

constexpr size_t DivideUp(size_t count, size_t unit) { return (count + unit - 1) / unit; }
constexpr size_t RoundUp(size_t count, size_t unit) { return DivideUp(count, unit) * unit; }

// Kernels work in whole vectors, so every scratch array needs this many spare elements.
inline constexpr size_t kSpare = kBlock;

// The sums that a scan can make in float32, beside each block's top. A kind of weights includes
// those before it.
enum class Sums : uint8_t {
  kNone,
  kSpread,    // Of the logits and their squares.
  kWeights,   // Z.
  kMean,      // And the mean level.
  kVariance,  // And a rough variance.
};
struct SumRequest {
  Sums kind = Sums::kNone;
  double temperature = 1;
  bool is_raw = false;  // For Row: they are of the model's own row, whatever its mask.
};

// For 16 blocks in a row. The powers are of the gap to the block's top, as in PowerSums.
struct BlockSums {
  static constexpr size_t kBlocks = 16;
  float powers[3][kBlocks];
  float bottoms[kBlocks];  // The lowest logit, with kDead for the dead. kWeights leaves it out.
};

// A row as the kernels see it. Bitmaps hold a bit for each position.
struct RowView {
  const void* data = nullptr;
  DType type = DType::kFloat32;
  size_t size = 0;
  const uint32_t* alive = nullptr;   // If set, the other positions are dead.
  const uint32_t* edited = nullptr;  // If set, these positions read from `edits`.
  const float* edits = nullptr;
  const Token* ids = nullptr;  // If set, the rising id of each position; else the position itself.
  float* tops = nullptr;   // The highest logit of each block, then kDead up to a multiple of 64.
  SumRequest summed = {};  // What `sums` holds, for the blocks that have no edit.
  BlockSums* sums = nullptr;

  size_t blocks() const { return DivideUp(size, kBlock); }
};

// Sums of 1, x and x^2: plain, or each term times a weight.
struct PowerSums {
  double zeroth = 0;
  double first = 0;
  double second = 0;
};

// The relative error of an estimate of Z - 1. sums-inl.h has the proof.
inline constexpr double kEstimateError = 1e-6;
// That of a sum of gaps, or of their squares, in float32: 11 roundings.
inline constexpr double kSpreadError = 7e-7;

// Sums of weights, each within kRoughError of the truth, relatively.
struct RoughMass {
  double opened = 0;       // Of the tokens in the blocks that were opened.
  double before_mark = 0;  // Of those among them that rank before the mark.
  double lower_tops = 0;   // Of the tops of the blocks below those.
};
inline constexpr double kRoughError = 3e-4;

// Going down from the highest key, the key at which the running weight reaches a target.
struct Selection {
  double key;
  double weight_before;  // Of the keys above it.
};

// Three lists of one length.
struct Contenders {
  Token* ids;
  float* logits;
  float* noises;  // Upper bounds.
};

// Where a kernel takes a Range, its first entry is the best token of the row, unless it says "any
// range".
struct Kernels {
  const char* name;

  // Fills row.tops and row.sums, ignoring edits. False, with both unusable, if a live logit is NaN
  // or +inf, and perhaps if a masked one is.
  bool (*scan)(const RowView& row);

  // Writes the bitmap of the live positions whose logit is above `floor`, or is NaN, in whole
  // blocks. `alive` may be row.alive.
  void (*mark_above)(const RowView& row, float floor, uint32_t* alive);

  // The top of one block with its edits, or NaN if the block has one.
  float (*block_top)(const RowView& row, size_t block);

  // Writes the edited logit of every position, with kDead for any at or under the floor.
  void (*write_out)(const RowView& row, float floor, float* logits);

  float (*highest)(const RowView& row);  // Of the tops.

  // The first rank of a row without `ids`. Its logit is kDead if no token is alive.
  Entry (*best)(const RowView& row);

  // Copies out the tokens of any range, by rising id, and returns their number. Once it has
  // `enough`, it may skip ties with range.last. Tops need only be upper bounds.
  size_t (*gather)(const RowView& row, Range range, size_t enough, float* logits, Token* ids);

  // The tokens down to `last`, or some number that is at least `enough`.
  size_t (*count)(const RowView& row, Entry last, size_t enough);

  // x is logit - center. Where row.sums has them, it uses those, which are within kSpreadError if
  // the center is the top.
  PowerSums (*spread)(const RowView& row, Range range, double center);

  // x is the level. The first token is left out, so that a small Z - 1 keeps its digits. For
  // kWeights, only `zeroth` is found.
  PowerSums (*weigh)(const RowView& row, Range range, SumRequest request);

  // The same for a whole row, mostly in float32, and from row.sums if it has them. Those change no
  // bit of the result, and the kind changes none of `zeroth`. It gives nothing where float32 cannot
  // keep to kEstimateError.
  std::optional<PowerSums> (*estimate)(const RowView& row, Entry top, SumRequest request);

  // Writes the weight of every position, and returns their sum.
  double (*exponentiate)(const RowView& row, float top, double temperature, double* weights);

  // Each of these two goes on to the end of a block.
  void (*normalise)(std::span<double> weights, double z);
  void (*adapt)(std::span<const double> probabilities, double aim,
                float* logits);  // AdaptiveLogit.

  // Opens the blocks whose top is at least `from` and under `below`.
  RoughMass (*weigh_roughly)(const RowView& row, Range range, double temperature, Entry mark,
                             float from, float below);

  // With every weight 1, so the target is a rank from 1. `work` holds `count` floats.
  Selection (*select_by_rank)(const float* keys, size_t count, size_t rank, float* work);

  // For each logit, how many are higher or are equal and come earlier. The time is quadratic.
  void (*rank_each)(const float* logits, size_t count, int32_t* ranks);

  // Overwrites both arrays.
  Selection (*select_by_weight)(double* keys, double* weights, size_t count, double target);

  // The winner among the tokens of any range, in a row without `ids`. range.first is a token.
  // Tops need only be upper bounds. `work` holds a float for each block.
  Entry (*gumbel_argmax)(const RowView& row, Range range, double temperature, const Noise& noise,
                         float* work);

  // Copies out the tokens from range.last's logit up that could score `score`, which is at least
  // the score of range.first, and returns their number. A logit above range.first's counts as that.
  size_t (*contenders)(const RowView& row, Range range, double temperature, const Noise& noise,
                       double score, Contenders out);

  // The length of the longest prefix of `text` that ends in `token`; 0 if there is none.
  size_t (*find_last)(std::span<const Token> text, Token token);
};

// Those that this CPU can run, best first.
std::span<const Kernels> SupportedKernels();

// At first, the best.
const Kernels& ActiveKernels();
void SetActiveKernels(const Kernels& kernels);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_KERNELS_KERNELS_H_
