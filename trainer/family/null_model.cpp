#include "trainer/family/null_model.hpp"

#include <algorithm>
#include <utility>

#include "trainer/family/scalar_math.hpp"

namespace glmfeed::trainer {
namespace {

constexpr double null_tolerance = 1e-9;  // Relative to the loss.
constexpr int max_null_steps = 100;

// Whether all targets lie at an end of the range that the means approach without limit.
bool is_fitted_at_infinity(Likelihood likelihood, double mean_target) {
  if (likelihood.allows_negative()) return false;
  if (mean_target == 0) return likelihood.link != Link::identity;
  return likelihood.is_proportion() && mean_target == 1 && !has_edge(likelihood);
}

}  // namespace

NullModel::NullModel(Likelihood likelihood, const Start& start)
    : likelihood_(likelihood), negligible_loss_(start.negligible_loss) {
  if (has_edge(likelihood)) bracket_valid_means(start);
  if (is_fitted_at_infinity(likelihood, start.mean_target)) loss_ = 0;
  is_fitted_ = loss_ == 0 || low_ >= high_;

  double predictor = predictor_at(likelihood.link, start.mean_target);
  if (!std::isfinite(predictor)) predictor = predictor_at(likelihood.link, 0.5);
  first_radius_ = std::max(4.0, std::abs(predictor));
  intercept_ = predictor - start.mean_offset;
  if (intercept_ > low_ && intercept_ < high_) return;
  const double margin = std::min(predictor == 0 ? 1 : std::abs(predictor), (high_ - low_) / 2);
  intercept_ = intercept_ <= low_ ? low_ + margin : high_ - margin;
}

void NullModel::bracket_valid_means(const Start& start) {
  if (likelihood_.link == Link::log || start.mean_target < 0) {  // Predictors are negative.
    high_ = -start.most_offset;
    return;
  }
  low_ = -start.least_offset;
  if (likelihood_.is_proportion()) high_ = 1 - start.most_offset;
}

void NullModel::add(double y, double weight, double offset) {
  const scalar::Derivatives row = scalar::derivatives_at(likelihood_, y, intercept_ + offset);
  pass_.loss += weight * row.loss;
  pass_.slope += weight * row.slope;
  pass_.observed += weight * row.observed;
  pass_.expected += weight * row.expected;
}

// `room` is the way downhill to the end of the bracket. Steps that fail to halve are doubled
// instead, and one that nears the end stops short of it.
double NullModel::safeguarded(double newton, double room) const {
  const bool goes_on = room * last_move_ > 0;
  const double last = std::abs(last_move_);
  double length = std::abs(newton);
  if (goes_on && length > last / 2) length = std::max(length, 2 * last);
  length = std::fmin(length, std::max(first_radius_, 2 * last));
  if (length > 0.9 * std::abs(room)) return room * (goes_on ? 0.9 : 0.5);
  return std::copysign(length, room);
}

void NullModel::step() {
  const Pass pass = std::exchange(pass_, {});
  is_fitted_ = ++steps_ == max_null_steps;
  if (!std::isfinite(pass.loss + pass.slope)) {  // Some mean overflowed, so go half the way back.
    is_fitted_ = is_fitted_ || last_move_ == 0;
    (last_move_ > 0 ? high_ : low_) = intercept_;
    last_move_ /= 2;
    intercept_ -= last_move_;
    return;
  }
  (pass.slope > 0 ? high_ : low_) = intercept_;
  const double room = (pass.slope > 0 ? low_ : high_) - intercept_;
  const double newton = -pass.slope / (pass.observed > 0 ? pass.observed : pass.expected);
  const double gain = std::abs(pass.slope) * std::fmin(std::abs(newton) / 2, std::abs(room));
  loss_ = std::fmin(loss_, pass.loss);
  if (!(gain > null_tolerance * pass.loss + negligible_loss_)) {
    loss_ = std::fmin(loss_, pass.loss - gain);
    is_fitted_ = true;
    return;
  }
  last_move_ = safeguarded(newton, room);
  intercept_ += last_move_;
}

}  // namespace glmfeed::trainer
