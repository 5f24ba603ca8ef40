#include "trainer/model/scores.hpp"

#include <cmath>

#include "trainer/family/density.hpp"
#include "trainer/family/scalar_math.hpp"

namespace glmfeed::trainer {
namespace {

// Calls `visit(column, value, weight, offset)` for each target of a block with offsets.
void for_each_offset_target(const design::BlockView& block, const auto& visit) {
  const Bytes offsets = block.row_offsets();
  int64_t count = 0;
  design::for_each_target(block, [&](int64_t column, double value, double weight) {
    visit(column, value, weight, offsets.as<double>()[count++ / block.y->columns]);
  });
}

// The loss of a row whose mean misses its target by no more than rounding.
double rounding_loss(Likelihood likelihood, double y) {
  if (likelihood.is_proportion()) return 1e-14;
  return 1e-28 * std::pow(std::abs(y), 2 - likelihood.power());
}

}  // namespace

double null_loss_of_classes(const Histogram& classes, double total_weight) {
  double loss = 0;
  for (const auto [value, weight] : classes.bins())
    loss -= weight * std::log(weight / total_weight);
  return loss;
}

Scorer::Scorer(Likelihood likelihood, std::vector<Coding> codings)
    : likelihood_(likelihood),
      of_mean_(
          likelihood.power() == 0
              ? Likelihood(Family::gaussian)
              : Likelihood(likelihood.family, default_link(likelihood.family), likelihood.shape)),
      codings_(std::move(codings)),
      tallies_(codings_.size()) {}

void Scorer::MeanFit::add(Likelihood likelihood, double y, double row_weight) {
  if (weight == 0 && !likelihood.is_proportion()) {
    anchor = likelihood.link == Link::identity ? y : y > 0 ? std::log(y) : 0;
  }
  weight += row_weight;
  sum += row_weight * y;
  loss_at_anchor += row_weight * scalar::point(likelihood, y, anchor).loss;
}

void Scorer::add_target(Tally& tally, double y, double weight) const {
  tally.weight += weight;
  tally.sum += weight * y;
  tally.saturated_log_likelihood +=
      likelihood_.is_discrete() ? best_log_likelihood(likelihood_, y, weight, 1) : NAN;
}

void Scorer::add(const data::Batch& batch) {
  if (is_first_pass_ && likelihood_.response() == Response::classes) classes_.add(batch);
  for (const data::Block& block : batch.blocks) {
    const design::BlockView view(batch.schema, block);
    is_first_pass_ ? add_first(view) : add_again(view);
  }
}

void Scorer::add_first(const design::BlockView& block) {
  weight_ += block.total_weight();
  has_events_ = block.y->layout == data::Layout::events;
  if (likelihood_.response() == Response::classes) return;
  if (block.offsets != nullptr || block.exposures != nullptr) return add_with_offsets(block);
  design::for_each_target(block, [&](int64_t column, double value, double weight) {
    const double y = codings_[column](value);
    add_target(tallies_[column], y, weight);
    tallies_[column].mean_fit.add(of_mean_, y, weight);
  });
}

// Least squares lets an offset be subtracted from its target. Under a log link with a variance of
// mean^p it divides the target instead, since d(y, c mean) = c^(2 - p) d(y / c, mean).
void Scorer::add_with_offsets(const design::BlockView& block) {
  for_each_offset_target(block, [&](int64_t column, double value, double weight, double offset) {
    Offsets& offsets = offsets_ ? *offsets_ : offsets_.emplace(Offsets{offset, offset, offset});
    offsets.least = std::min(offsets.least, offset);
    offsets.most = std::max(offsets.most, offset);
    if (column == 0) offsets.sum += weight * offset;

    Tally& tally = tallies_[column];
    const double y = codings_[column](value);
    add_target(tally, y, weight);
    tally.negligible_loss += weight * rounding_loss(likelihood_, y);
    const double shift = offset - offsets.first;
    if (is_quadratic(likelihood_)) {
      tally.mean_fit.add(of_mean_, y - shift, weight);
    } else if (has_null_formula(likelihood_)) {
      tally.mean_fit.add(of_mean_, y * std::exp(-shift),
                         weight * std::exp((2 - likelihood_.power()) * shift));
    }
  });
}

void Scorer::add_again(const design::BlockView& block) {
  for_each_offset_target(block, [&](int64_t column, double value, double weight, double offset) {
    std::optional<NullModel>& model = tallies_[column].null_model;
    if (model && !model->is_fitted()) model->add(codings_[column](value), weight, offset);
  });
}

bool Scorer::wants_another_pass() {
  if (!offsets_ || has_null_formula(likelihood_)) return false;
  const Offsets offsets = *offsets_;
  is_first_pass_ = false;
  bool wants_more = false;
  for (Tally& tally : tallies_) {
    std::optional<NullModel>& model = tally.null_model;
    if (!model) {
      model =
          NullModel(likelihood_, {tally.sum / tally.weight, offsets.least,
                                  offsets.sum / tally.weight, offsets.most, tally.negligible_loss});
    } else if (!model->is_fitted()) {
      model->step();
    }
    wants_more = wants_more || !model->is_fitted();
  }
  return wants_more;
}

double Scorer::null_loss(const Tally& tally) const {
  if (tally.null_model) return tally.null_model->loss();
  const MeanFit& fit = tally.mean_fit;
  const double mean = fit.sum / fit.weight;
  double loss = fit.loss_at_anchor - fit.weight * scalar::point(of_mean_, mean, fit.anchor).loss;
  // Gaussian targets may average less than these links can give, which is 0.
  if (mean < 0 && (likelihood_.link == Link::log || likelihood_.link == Link::softplus)) {
    loss += fit.weight * mean * mean / 2;
  }
  return loss;
}

Scores Scorer::scores(int64_t target, double loss) const {
  if (likelihood_.response() == Response::classes) {
    const double entropy = null_loss_of_classes(classes_, weight_);
    const double explained = classes_.size() > 1 ? 1 - loss / entropy : NAN;
    return {NAN, 2 * loss / weight_, explained, explained};
  }
  Tally tally = tallies_[target];
  if (has_events_) tally.mean_fit.add(of_mean_, 0, weight_ - tally.weight);  // They store no zeros.
  const double null = null_loss(tally);
  const double best = tally.saturated_log_likelihood;
  const bool is_exact = !(null > 1e-13 * tally.mean_fit.loss_at_anchor + tally.negligible_loss);
  return {tally.sum / weight_, 2 * loss / weight_,
          best == 0 && is_exact ? NAN : 1 - (best - loss) / (best - null),
          is_exact ? NAN : 1 - loss / null};
}

}  // namespace glmfeed::trainer
