#include "trainer/execute/executor.hpp"

#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/data.hpp"
#include "support/poisson_run.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {
namespace {

using trainer::Placement;

trainer::Query hessian_query(const trainer::Problem& problem, trainer::Rows rows, double slope) {
  trainer::Query query = problem.query(rows);
  query.columns.push_back(
      {trainer::SumsWanted::hessian, 0, {}, std::vector<double>(problem.size(), slope)});
  return query;
}

// Reads the rows without a feed.
trainer::Sums reference_sums(const trainer::Query& query) {
  const Loaded all = load(PoissonRun::dataset());
  return evaluate(*trainer::make_reference_evaluator(), query, {make_batch(all.x, all.y, 1000)});
}

void check_sums_agree(trainer::Sums found, trainer::Sums expected) {
  CHECK(found.rows == 1000);
  CHECK(found.weight == expected.weight);
  CHECK(found.columns.at(0).loss == Approx(expected.columns[0].loss).epsilon(1e-11));
  const auto vectors = found.vectors();
  for (size_t v = 0; const std::span<double> values : expected.vectors()) {
    const std::span<double> own = vectors.at(v++);
    REQUIRE(own.size() == values.size());
    for (size_t i = 0; i < own.size(); ++i)
      CHECK(own[i] == Approx(values[i]).epsilon(1e-11).margin(1e-9));
  }
}

TEST_CASE("Both executors give the reference back end's sums", "[executor]") {
  const PoissonRun run(GENERATE(Placement::trainer, Placement::producer));
  std::vector queries{hessian_query(run.problem, trainer::Rows::all, 0.1),
                      hessian_query(run.problem, trainer::Rows::all, -0.2)};
  const std::vector<trainer::Sums> sums = run.passes().evaluate(queries, 0);
  REQUIRE(sums.size() == 2);
  for (size_t i = 0; i < 2; ++i) check_sums_agree(sums[i], reference_sums(queries[i]));
}

TEST_CASE("Producers do not answer one fit with the coefficients of the one before", "[executor]") {
  PoissonRun run(Placement::producer);
  for (const double slope : {0.1, -0.2, 0.3}) {
    trainer::ProblemBuilder builder(run.feed, *run.evaluator, run.options, run.observer);
    const trainer::Query query = hessian_query(run.problem, trainer::Rows::all, slope);
    check_sums_agree(builder.passes().evaluate_all(query), reference_sums(query));
  }
}

TEST_CASE("The minibatches of a pass add up to the sums of all rows", "[executor]") {
  const PoissonRun run(GENERATE(Placement::trainer, Placement::producer));
  trainer::Query query = hessian_query(run.problem, trainer::Rows::minibatch, 0.1);
  const int64_t count = run.passes().open_minibatches({.minibatch = 128}, {}).in_pass();
  REQUIRE(count > 1);
  for (int pass = 0; pass < 2; ++pass) {
    trainer::Sums total = trainer::Sums::for_query(query);
    for (int64_t i = 0; i < count; ++i) total.add(run.passes().evaluate({&query, 1}, 0).at(0));
    CHECK_FALSE(run.passes().is_within_pass());
    check_sums_agree(total, reference_sums(query));
  }
}

TEST_CASE("A saved sweep resumes after its last batch, and ends with the same bits", "[executor]") {
  const Placement placement = GENERATE(Placement::trainer, Placement::producer);
  PoissonRun first(placement);
  const trainer::Query query = hessian_query(first.problem, trainer::Rows::all, 0.1);
  const trainer::ColumnSums unbroken = first.passes().evaluate_all(query).columns[0];
  first.observer.batches_left = 4;
  CHECK_THROWS_AS(first.passes().evaluate_all(query), PoissonRun::Interrupt);
  REQUIRE(first.passes().executor().can_save());

  const PoissonRun second(placement);
  int batches = 0;
  second.passes().between_batches([&] { ++batches; });
  second.passes().executor().resume_sweep(first.passes().executor().save_sweep());
  const trainer::ColumnSums resumed = second.passes().evaluate_all(query).columns[0];
  CHECK(batches == 6);
  CHECK(resumed.loss == unbroken.loss);
  CHECK(resumed.gradient == unbroken.gradient);
  CHECK(resumed.curvature == unbroken.curvature);
}

}  // namespace
}  // namespace glmfeed::test
