// The families, and what each asks of its target.
#pragma once

#include <array>
#include <string_view>

#include "wire/names.hpp"

namespace glmfeed {

enum class Family { gaussian, binomial, poisson };

constexpr std::array<std::string_view, 3> names_of(Family /*tag*/) {
  return {"gaussian", "binomial", "poisson"};
}

enum class Link { identity, logit, log, softplus };

constexpr std::array<std::string_view, 4> names_of(Link /*tag*/) {
  return {"identity", "logit", "log", "softplus"};
}

constexpr Link default_link(Family family) {
  if (family == Family::gaussian) return Link::identity;
  return family == Family::binomial ? Link::logit : Link::log;
}

struct Likelihood {
  // NOLINTNEXTLINE(*-explicit-*): a family alone stands for itself with its usual link.
  constexpr Likelihood(Family kind = Family::gaussian) : Likelihood(kind, default_link(kind)) {}
  constexpr Likelihood(Family kind, Link to_mean) : family(kind), link(to_mean) {}

  Family family;
  Link link;
};

constexpr bool is_supported(Likelihood likelihood) {
  return likelihood.link == default_link(likelihood.family) ||
         (likelihood.family == Family::poisson && likelihood.link == Link::softplus);
}

// The linear predictor at which the mean is `mean`, and the way back.
double predictor_at(Link link, double mean);
double mean_at(Link link, double predictor);

// Whether the curvature is the same at all weights, and so for all outputs.
constexpr bool is_quadratic(Likelihood likelihood) { return likelihood.family == Family::gaussian; }

// Maps a target as it is stored to the family's own scale: binomial labels to 0 and 1.
struct Coding {
  double low = 0;
  double high = 1;

  constexpr double operator()(double stored) const { return (stored - low) / (high - low); }
  bool operator==(const Coding&) const = default;
};

}  // namespace glmfeed
