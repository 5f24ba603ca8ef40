// Random queries, and the comparison of every back end with the reference.
#pragma once

#include "trainer/query/evaluator.hpp"

namespace glmfeed::test {

// A column of random coefficients for each of `wanted`, which take the outputs in turn.
trainer::Query make_query(trainer::Likelihood likelihood, int64_t features, int64_t outputs,
                          const std::vector<trainer::SumsWanted>& wanted);
// What seven columns want: each kind of sum that any design can give, and two more gradients.
const std::vector<trainer::SumsWanted>& mixed_sums();

trainer::Sums evaluate(trainer::Evaluator& evaluator, const trainer::Query& query,
                       const std::vector<std::shared_ptr<const data::Batch>>& batches);
// The largest difference, relative to the largest expected value. NaN counts as infinite.
double difference(const std::vector<double>& actual, const std::vector<double>& expected);
void check_same(const trainer::Query& query, const trainer::Sums& actual,
                const trainer::Sums& expected);
void check_against_reference(const trainer::Query& query,
                             const std::vector<std::shared_ptr<const data::Batch>>& batches);

}  // namespace glmfeed::test
