#include "trainer/solve/objective.hpp"

namespace glmfeed::trainer {

Objective::Objective(const Problem& problem, int64_t output)
    : problem_(problem), output_(problem.outputs[output]) {
  if (problem.spec.lasso() > 0) lasso_.emplace(problem, output);
}

double Objective::penalty(Vector coefficients) const {
  const double ridge = problem_.spec.ridge();
  for (size_t a = 0; a < coefficients.size(); a += problem_.run_size()) coefficients[a] = 0;
  return (ridge > 0 ? ridge / 2 * dot(coefficients, coefficients) : 0) +
         (lasso_ ? lasso_->value(coefficients) : 0);
}

Vector Objective::gradient(const Vector& coefficients, Vector of_loss) const {
  const ModelSpec& spec = problem_.spec;
  const double ridge = spec.ridge();
  const size_t run = problem_.run_size();
  for (size_t start = 0; start < of_loss.size(); start += run) {
    if (!spec.intercept) of_loss[start] = 0;
    if (ridge == 0) continue;
    for (size_t a = start + 1; a < start + run; ++a) of_loss[a] += ridge * coefficients[a];
  }
  for (size_t j = 0; j < output_.allowed.size(); ++j) {
    if (!output_.allowed[j]) of_loss[j + 1] = 0;
  }
  return of_loss;
}

Error overflow_error() {
  return input_error(
      "the data holds values so large that the loss overflows; rescale them, and check that any "
      "[[offset]] is on the scale of the link");
}

}  // namespace glmfeed::trainer
