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

// What a family's target is.
enum class Response {
  continuous,
  counts,
  proportions,  // From 0 to 1, or one of two labels.
  classes,      // One of several labels.
};

struct FamilyTraits {
  Response response;
  Link default_link;
  // The variance goes as mean^power where the mean nears 0. A Tweedie's power is its shape instead.
  double power;
  bool has_power_variance;  // The variance is mean^power at every mean.
};

// The table of families. It is a switch, since device code cannot index the host's arrays, and
// since the build rejects a switch that lacks a case and has no default.
constexpr FamilyTraits traits_of(Family family) {
  // clang-format off
  switch (family) {
    case Family::gaussian:          return {Response::continuous,  Link::identity, 0,   true};
    case Family::binomial:          return {Response::proportions, Link::logit,    1,   false};
    case Family::poisson:           return {Response::counts,      Link::log,      1,   true};
    case Family::gamma:             return {Response::continuous,  Link::log,      2,   true};
    case Family::tweedie:           return {Response::continuous,  Link::log,      1.5, true};
    case Family::inverse_gaussian:  return {Response::continuous,  Link::log,      3,   true};
    case Family::negative_binomial: return {Response::counts,      Link::log,      1,   false};
    case Family::multinomial:       return {Response::classes,     Link::log,      1,   false};
  }
  // clang-format on
  return {};
}

constexpr Link default_link(Family family) { return traits_of(family).default_link; }

struct Likelihood {
  // NOLINTNEXTLINE(*-explicit-*): a family alone stands for itself with its usual link.
  constexpr Likelihood(Family kind = Family::gaussian) : Likelihood(kind, default_link(kind)) {}
  constexpr Likelihood(Family kind, Link to_mean, double power_or_theta = 1.5)
      : family(kind), link(to_mean), shape(power_or_theta) {}

  [[nodiscard]] constexpr Response response() const { return traits_of(family).response; }
  // See FamilyTraits.
  [[nodiscard]] constexpr double power() const {
    return family == Family::tweedie ? shape : traits_of(family).power;
  }
  [[nodiscard]] constexpr bool is_discrete() const { return response() != Response::continuous; }
  // Whether the mean must stay below 1.
  [[nodiscard]] constexpr bool is_proportion() const { return response() == Response::proportions; }
  [[nodiscard]] constexpr bool has_classes() const {
    return is_proportion() || response() == Response::classes;
  }
  // Whether a target may be 0, and whether it may be negative.
  [[nodiscard]] constexpr bool allows_zero() const { return power() < 2; }
  [[nodiscard]] constexpr bool allows_negative() const { return power() == 0; }

  Family family;
  Link link;
  double shape;  // The Tweedie's power, or the negative binomial's theta.
};

// No distribution has a power between 0 and 1.
constexpr bool is_tweedie_power(double power) { return power == 0 || (power >= 1 && power <= 10); }

// An estimate of theta stops here, where the negative binomial is as good as Poisson.
constexpr double max_theta = 1e6;

constexpr bool takes_link(Family family, Link link) {
  const bool is_for_shares = link == Link::logit || link == Link::probit || link == Link::cloglog;
  switch (traits_of(family).response) {
    case Response::classes:
      return link == Link::log;
    case Response::proportions:
      return is_for_shares || link == Link::log || link == Link::identity;
    case Response::continuous:
    case Response::counts:
      break;
  }
  return !is_for_shares;
}

// The link function, and its inverse.
double predictor_at(Link link, double mean);
double mean_at(Link link, double predictor);

// Whether the curvature is the same at all coefficients, and so for all outputs.
constexpr bool is_quadratic(Likelihood likelihood) {
  return likelihood.power() == 0 && likelihood.link == Link::identity;
}

// Whether some predictors give a mean outside the family's range, and so an infinite loss.
constexpr bool has_edge(Likelihood likelihood) {
  if (likelihood.link == Link::log) return likelihood.is_proportion();
  return likelihood.link == Link::inverse ||
         (likelihood.link == Link::identity && !likelihood.allows_negative());
}

// Whether every row's second derivative is positive, so that Newton steps can use it. Otherwise
// they use its expectation, which is Fisher's scoring.
constexpr bool is_strictly_convex(Likelihood likelihood) {
  const double power = likelihood.power();
  switch (likelihood.link) {
    case Link::identity:
      return power == 0;
    case Link::log:
      return !likelihood.is_proportion() && power >= 1 && power <= 2;
    case Link::softplus:
      return likelihood.family == Family::poisson;
    case Link::inverse:
      return power == 2 || power == 3;
    case Link::logit:
    case Link::probit:
    case Link::cloglog:
      break;
  }
  return true;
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
  working,   // The second derivative if that is strictly convex, and otherwise its expectation.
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
  Measure measure = Measure::working;
  bool is_pair = false;  // The column is a pair of classes, whose curvature `softmax` has made.

  // Whether the rule is one of the commonest, which have short maths of their own.
  [[nodiscard]] constexpr bool is_plain() const {
    const auto [family, link, shape] = likelihood;
    return measure == Measure::working &&
           (family == Family::gaussian || family == Family::binomial ||
            family == Family::poisson) &&
           (link == default_link(family) || (family == Family::poisson && link == Link::softplus));
  }
};

}  // namespace glmfeed::trainer
