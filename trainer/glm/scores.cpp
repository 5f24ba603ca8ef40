#include "trainer/glm/scores.hpp"

#include <cmath>

#include "trainer/glm/scalar_math.hpp"

namespace glmfeed {
namespace {

double x_log_x(double x) { return x > 0 ? x * std::log(x) : 0; }

double log_likelihood_at_own_mean(Family family, double y) {
  if (family == Family::gaussian) return NAN;
  if (family == Family::binomial) return x_log_x(y) + x_log_x(1 - y);
  int sign = 0;
  return x_log_x(y) - y - ::lgamma_r(y + 1, &sign);
}

}  // namespace

Scorer::Scorer(Family family, std::vector<Coding> codings)
    : family_(family), codings_(std::move(codings)), tallies_(codings_.size()) {}

void Scorer::add(Tally& tally, double y, int64_t times) const {
  if (tally.count == 0 && family_ != Family::binomial) {
    tally.anchor = family_ == Family::gaussian ? y : std::log(std::max(y, 1.0));
  }
  const auto weight = static_cast<double>(times);
  tally.count += times;
  tally.sum += weight * y;
  tally.loss_at_anchor += weight * scalar::point(family_, y, tally.anchor).loss;
  tally.saturated_log_likelihood += weight * log_likelihood_at_own_mean(family_, y);
}

void Scorer::add(const Batch& batch) {
  for (const Block& block : batch.blocks) {
    for_each_stored(*BlockView(batch.schema, block).y, [&](int64_t column, double value) {
      add(tallies_[column], codings_[column](value), 1);
    });
    rows_ += block.rows;
  }
}

Scores Scorer::scores(int64_t target, double loss) const {
  Tally tally = tallies_[target];
  add(tally, 0, rows_ - tally.count);  // Events store no zeros.
  const auto rows = static_cast<double>(rows_);
  const double null_loss =
      tally.loss_at_anchor - rows * scalar::point(family_, tally.sum / rows, tally.anchor).loss;
  const double best = tally.saturated_log_likelihood;
  const bool is_constant = !(null_loss > 1e-13 * tally.loss_at_anchor);
  return {tally.sum / rows, 2 * loss / rows,
          best == 0 && is_constant ? NAN : 1 - (best - loss) / (best - null_loss),
          is_constant ? NAN : 1 - loss / null_loss};
}

}  // namespace glmfeed
