// The part of a log-likelihood that no model changes.
#pragma once

#include "trainer/family/family.hpp"

namespace glmfeed::trainer {

// The log-likelihood of a row whose mean is its own target. A model's is this less its weighted
// loss over the dispersion. A weight divides a continuous family's variance, is a binomial's number
// of trials, and repeats a count. It is NaN for a Tweedie power above 2 other than 3, and for a
// power of 1.
double best_log_likelihood(Likelihood likelihood, double y, double weight, double dispersion);

// The log-density where both the target and the mean are 1, for a power of 0 or any above 1.
double tweedie_log_density_at_one(double power, double dispersion);

}  // namespace glmfeed::trainer
