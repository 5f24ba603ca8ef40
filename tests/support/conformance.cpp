#include "support/conformance.hpp"

#include <cmath>

#include "support/backends.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {

trainer::Query make_query(trainer::Likelihood likelihood, int64_t features, int64_t outputs,
                          const std::vector<trainer::SumsWanted>& wanted) {
  trainer::Query query{likelihood, trainer::Rows::all, random_matrix(1, features, 7, 0.3)[0], {}};
  for (int64_t c = 0; c < std::ssize(wanted); ++c) {
    std::vector<double> coefficients = random_matrix(1, features + 1, 10 + c)[0];
    for (double& value : coefficients) value /= 2 * std::sqrt(features + 1);
    query.columns.push_back({wanted[c], c % outputs, {}, coefficients});
  }
  return query;
}

trainer::Sums evaluate(trainer::Evaluator& evaluator, const trainer::Query& query,
                       const std::vector<std::shared_ptr<const data::Batch>>& batches) {
  evaluator.begin(query);
  for (const auto& batch : batches) evaluator.add(batch);
  return evaluator.finish();
}

double difference(const std::vector<double>& actual, const std::vector<double>& expected) {
  REQUIRE(actual.size() == expected.size());
  double most = 0;
  double scale = 1e-300;
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool has_nan = std::isnan(actual[i]) || std::isnan(expected[i]);
    most = has_nan ? INFINITY : std::max(most, std::abs(actual[i] - expected[i]));
    scale = std::max(scale, std::abs(expected[i]));
  }
  return most / scale;
}

void check_same(const trainer::Query& query, const trainer::Sums& actual,
                const trainer::Sums& expected) {
  CHECK(actual.rows == expected.rows);
  CHECK(actual.weight == Approx(expected.weight).epsilon(1e-13));
  for (size_t fold = 0; fold < expected.folds.size(); ++fold) {
    CHECK(actual.folds.at(fold).rows == expected.folds[fold].rows);
    CHECK(actual.folds[fold].weight == Approx(expected.folds[fold].weight).epsilon(1e-13));
  }
  for (size_t c = 0; c < query.columns.size(); ++c) {
    INFO("column " << c);
    const trainer::ColumnSums& got = actual.columns.at(c);
    const trainer::ColumnSums& want = expected.columns[c];
    CHECK(difference({got.loss, got.max_predictor_change}, {want.loss, want.max_predictor_change}) <
          1e-12);
    CHECK(difference(got.gradient, want.gradient) < 1e-12);
    CHECK(difference(got.curvature, want.curvature) <
          (query.columns[c].wanted == trainer::SumsWanted::rough_hessian ? 1e-5 : 1e-12));
    CHECK(difference(got.working_rows, want.working_rows) <
          (query.columns[c].working_set.is_rough ? 1e-5 : 1e-12));
  }
}

void check_against_reference(const trainer::Query& query,
                             const std::vector<std::shared_ptr<const data::Batch>>& batches) {
  const trainer::Sums expected = evaluate(*trainer::make_reference_evaluator(), query, batches);
  for (const auto& evaluator : all_backends()) {
    INFO(evaluator->description());
    check_same(query, evaluate(*evaluator, query, batches), expected);
  }
}

const std::vector<trainer::SumsWanted>& mixed_sums() {
  static const std::vector<trainer::SumsWanted> wanted{
      trainer::SumsWanted::hessian,       trainer::SumsWanted::max_predictor_change,
      trainer::SumsWanted::gradient,      trainer::SumsWanted::diagonal,
      trainer::SumsWanted::rough_hessian, trainer::SumsWanted::gradient,
      trainer::SumsWanted::gradient};
  return wanted;
}

}  // namespace glmfeed::test
