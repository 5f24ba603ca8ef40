// The families and links, and what solvers and back ends need to know of them.
#pragma once

#include <array>
#include <string_view>

#include "base/names.hpp"

namespace glmfeed::trainer {

enum class Family {
  gaussian,
  binomial,
  poisson,
  gamma,
  tweedie,
  inverse_gaussian,
  negative_binomial,
  multinomial
};

constexpr std::array<std::string_view, 8> names_of(Family /*tag*/) {
  return {"gaussian", "binomial",         "poisson",           "gamma",
          "tweedie",  "inverse-gaussian", "negative-binomial", "multinomial"};
}

enum class Link { identity, logit, log, softplus, probit, cloglog, inverse };

constexpr std::array<std::string_view, 7> names_of(Link /*tag*/) {
  return {"identity", "logit", "log", "softplus", "probit", "cloglog", "inverse"};
}

constexpr Link default_link(Family family) {
  if (family == Family::gaussian) return Link::identity;
  return family == Family::binomial ? Link::logit : Link::log;
}

struct Likelihood {
  // NOLINTNEXTLINE(*-explicit-*): a family alone stands for itself with its usual link.
  constexpr Likelihood(Family kind = Family::gaussian) : Likelihood(kind, default_link(kind)) {}
  constexpr Likelihood(Family kind, Link to_mean, double power_or_theta = 1.5)
      : family(kind), link(to_mean), shape(power_or_theta) {}

  // Of the mean in the variance, for all but the binomial, negative binomial and multinomial.
  [[nodiscard]] constexpr double power() const {
    if (family == Family::tweedie) return shape;
    if (family == Family::gaussian) return 0;
    return family == Family::gamma ? 2 : family == Family::inverse_gaussian ? 3 : 1;
  }
  [[nodiscard]] constexpr bool is_discrete() const {
    return family == Family::binomial || family == Family::poisson ||
           family == Family::negative_binomial || family == Family::multinomial;
  }

  [[nodiscard]] constexpr bool has_classes() const {
    return family == Family::binomial || family == Family::multinomial;
  }

  Family family;
  Link link;
  double shape;  // The Tweedie's power, or the negative binomial's theta.
};

// No distribution has a power between 0 and 1.
constexpr bool is_tweedie_power(double power) { return power == 0 || (power >= 1 && power <= 10); }

constexpr double max_few_counts = 64;

// An estimate stops here, where the negative binomial is as good as Poisson.
constexpr double max_theta = 1e6;

constexpr bool takes_link(Family family, Link link) {
  if (family == Family::multinomial) return link == Link::log;
  const bool is_for_shares = link == Link::logit || link == Link::probit || link == Link::cloglog;
  if (family != Family::binomial) return !is_for_shares;
  return is_for_shares || link == Link::log || link == Link::identity;
}

// The linear predictor at which the mean is `mean`, and the way back.
double predictor_at(Link link, double mean);
double mean_at(Link link, double predictor);

// Whether the curvature is the same at all weights, and so for all outputs.
constexpr bool is_quadratic(Likelihood likelihood) {
  return likelihood.power() == 0 && likelihood.link == Link::identity;
}

// Whether some predictors give a mean outside the family's range, and so an infinite loss.
constexpr bool has_edge(Likelihood likelihood) {
  if (likelihood.link == Link::log) return likelihood.family == Family::binomial;
  return likelihood.link == Link::inverse ||
         (likelihood.link == Link::identity && likelihood.power() != 0);
}

// Whether every row's second derivative is positive, so that it can steer a search. Otherwise its
// expectation does, which is Fisher's scoring.
constexpr bool is_strictly_convex(Likelihood likelihood) {
  const double power = likelihood.power();
  switch (likelihood.link) {
    case Link::identity:
      return power == 0;
    case Link::log:
      return likelihood.family != Family::binomial && power >= 1 && power <= 2;
    case Link::softplus:
      return likelihood.family == Family::poisson;
    case Link::inverse:
      return power == 2 || power == 3;
    default:
      return true;
  }
}

// Maps a target as it is stored to the family's own scale: binomial labels to 0 and 1.
struct Coding {
  double low = 0;
  double high = 1;

  // 1 for that class, and 0 for all others.
  static constexpr Coding of_class(double stored) { return {stored, stored}; }

  constexpr double operator()(double stored) const {
    if (low == high) return stored == low ? 1 : 0;
    return (stored - low) / (high - low);
  }
  bool operator==(const Coding&) const = default;
};

// What a row's curvature is taken to be. A back end multiplies only by those that are not
// negative, so a measure with both signs is the difference of its two parts.
enum class Measure {
  steering,  // The second derivative if that is strictly convex, and otherwise its expectation.
  expected,  // The loss is then the row's term of Pearson's statistic.
  observed,
  observed_negated,
  error,  // The loss is 1 for a row in the wrong class, or else its squared error. No derivatives.
  score,  // The square of the slope.
  score_negated,
};

constexpr std::array<std::string_view, 7> names_of(Measure /*tag*/) {
  return {"steering", "expected", "observed",     "observed_negated",
          "error",    "score",    "score_negated"};
}

// How a column of a query turns a row's predictor into its loss, slope and curvature.
struct RowRule {
  Likelihood likelihood;
  Measure measure = Measure::steering;
  bool is_pair = false;  // Of multinomial classes: `softmax` has made the curvature.

  // The commonest rules have short maths of their own.
  [[nodiscard]] constexpr bool is_plain() const {
    const auto [family, link, shape] = likelihood;
    return measure == Measure::steering && family <= Family::poisson &&
           (link == default_link(family) || (family == Family::poisson && link == Link::softplus));
  }
};

}  // namespace glmfeed::trainer
