#include "trainer/solve/stochastic/outputs.hpp"

#include <cmath>

#include "trainer/query/multinomial.hpp"

namespace glmfeed::trainer {

Outputs::Outputs(const Problem& problem) : problem_(problem) {
  for (int64_t k = 0; k < std::ssize(problem.outputs); ++k) penalties_.emplace_back(problem, k);
}

size_t Outputs::add(const Coefficients& coefficients, Query& query, SumsWanted wanted,
                    Measure measure) const {
  const size_t first = query.columns.size();
  for (size_t k = 0; k < size(); ++k) {
    const Output& output = problem_.outputs[k];
    add_columns({wanted, output.target, output.coding, coefficients[k], measure}, problem_.classes,
                query);
  }
  return first;
}

ColumnSums Outputs::sums_of(const Sums& sums, size_t first, size_t output,
                            SumsWanted wanted) const {
  const auto parts = std::span(sums.columns).subspan(first + output);
  return problem_.classes.empty() ? parts[0] : join_classes(parts, problem_.runs(), wanted);
}

Outputs::Value Outputs::value(const Sums& sums, size_t first,
                              const Coefficients& coefficients) const {
  Value value{0, 0, Vector(size())};
  for (size_t c = 0; c < set_size(); ++c) {
    value.losses[c / problem_.runs()] += sums.columns[first + c].loss / sums.weight;
  }
  for (size_t k = 0; k < size(); ++k) {
    value.loss += value.losses[k];
    value.objective += value.losses[k] + penalties_[k].value(coefficients[k]);
  }
  return value;
}

double Outputs::error(const Sums& sums, size_t first) const {
  double total = 0;
  for (size_t c = 0; c < set_size(); ++c) total += sums.columns[first + c].loss;
  const double mean = total / sums.weight / static_cast<double>(size());
  return problem_.spec.likelihood.has_classes() ? mean : std::sqrt(mean);
}

}  // namespace glmfeed::trainer
