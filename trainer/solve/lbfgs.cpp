#include "trainer/solve/lbfgs.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/serializer.hpp"

namespace glmfeed::trainer {

void Lbfgs::Pair::list_fields(Fields& field) {
  field("step", step);
  field("change", change);
  field("product", product);
}

void Lbfgs::list_fields(Fields& field) {
  field("rescale", rescale_);
  field("pairs", pairs_);
}

void Lbfgs::add(Vector step, Vector gradient_change) {
  const double product = dot(step, gradient_change);
  if (!(product > std::numeric_limits<double>::min())) return;
  if (std::ssize(pairs_) == max_pairs_) pairs_.pop_front();
  pairs_.push_back({std::move(step), std::move(gradient_change), product});
}

Vector Lbfgs::direction(const Curvature& base, Vector gradient) const {
  Vector shares(pairs_.size());
  for (size_t i = pairs_.size(); i-- > 0;) {
    shares[i] = dot(pairs_[i].step, gradient) / pairs_[i].product;
    add_scaled(gradient, -shares[i], pairs_[i].change);
  }
  Vector step = base.solve(gradient);
  if (rescale_ && !pairs_.empty()) {
    const Pair& last = pairs_.back();
    step = scaled(last.product / dot(last.change, base.solve(last.change)), std::move(step));
  }
  for (size_t i = 0; i < pairs_.size(); ++i) {
    add_scaled(step, shares[i] - dot(pairs_[i].change, step) / pairs_[i].product, pairs_[i].step);
  }
  return scaled(-1, std::move(step));
}

Quadratic Lbfgs::model(Quadratic base) const {
  constexpr size_t most_pairs = 12;  // Each costs every coordinate's update two more products.
  Quadratic model = std::move(base);
  if (rescale_ && !pairs_.empty()) {
    const Pair& last = pairs_.back();
    const double factor = last.product / dot(last.step, model.multiply(last.step));
    if (factor > 0 && std::isfinite(factor)) {
      model.values = scaled(factor, std::move(model.values));
      for (Quadratic::RankOne& term : model.terms) term.factor *= factor;
    }
  }
  for (size_t i = pairs_.size() - std::min(pairs_.size(), most_pairs); i < pairs_.size(); ++i) {
    Vector expected = model.multiply(pairs_[i].step);
    const double curvature = dot(pairs_[i].step, expected);
    if (!(curvature > 1e-8 * pairs_[i].product)) continue;
    model.terms.push_back({-1 / curvature, std::move(expected)});
    model.terms.push_back({1 / pairs_[i].product, pairs_[i].change});
  }
  return model;
}

}  // namespace glmfeed::trainer
