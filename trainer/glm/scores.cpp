#include "trainer/glm/scores.hpp"

#include <cmath>

#include "trainer/glm/density.hpp"
#include "trainer/glm/scalar_math.hpp"

namespace glmfeed {

Scorer::Scorer(Likelihood likelihood, std::vector<Coding> codings)
    : likelihood_(
          likelihood.power() == 0
              ? Likelihood(Family::gaussian)
              : Likelihood(likelihood.family, default_link(likelihood.family), likelihood.shape)),
      codings_(std::move(codings)),
      tallies_(codings_.size()) {}

void Scorer::add(Tally& tally, double y, double weight) const {
  if (tally.weight == 0 && likelihood_.family != Family::binomial) {
    tally.anchor = likelihood_.family == Family::gaussian ? y : y > 0 ? std::log(y) : 0;
  }
  tally.weight += weight;
  tally.sum += weight * y;
  tally.loss_at_anchor += weight * scalar::point(likelihood_, y, tally.anchor).loss;
  tally.saturated_log_likelihood +=
      likelihood_.is_discrete() ? best_log_likelihood(likelihood_, y, weight, 1) : NAN;
}

void Scorer::add(const Batch& batch) {
  const bool has_classes = likelihood_.family == Family::multinomial;
  if (has_classes) classes_.add(batch);
  for (const Block& block : batch.blocks) {
    const BlockView view(batch.schema, block);
    weight_ += view.total_weight();
    has_events_ = view.y->layout == Layout::events;
    if (has_classes) continue;
    for_each_target(view, [&](int64_t column, double value, double weight) {
      add(tallies_[column], codings_[column](value), weight);
    });
  }
}

Scores Scorer::scores(int64_t target, double loss) const {
  if (likelihood_.family == Family::multinomial) {
    double null_loss = 0;
    for (const auto [value, weight] : classes_.bins())
      null_loss -= weight * std::log(weight / weight_);
    const double explained = classes_.size() > 1 ? 1 - loss / null_loss : NAN;
    return {NAN, 2 * loss / weight_, explained, explained};
  }
  Tally tally = tallies_[target];
  if (has_events_) add(tally, 0, weight_ - tally.weight);  // They store no zeros.
  const double mean = tally.sum / weight_;
  const double null_loss =
      tally.loss_at_anchor - weight_ * scalar::point(likelihood_, mean, tally.anchor).loss;
  const double best = tally.saturated_log_likelihood;
  const bool is_constant = !(null_loss > 1e-13 * tally.loss_at_anchor);
  return {mean, 2 * loss / weight_,
          best == 0 && is_constant ? NAN : 1 - (best - loss) / (best - null_loss),
          is_constant ? NAN : 1 - loss / null_loss};
}

}  // namespace glmfeed
