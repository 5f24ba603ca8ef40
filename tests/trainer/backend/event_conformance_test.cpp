#include <numbers>

#include "design/basis.hpp"
#include "support/backends.hpp"
#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Every back end matches the reference on events", "[conformance]") {
  // Rows, sources, lags, covariates, the share of bins with a spike, and the rows in a block.
  const auto [rows, sources, lags, covariates, density, block_rows] =
      GENERATE(table<int64_t, int64_t, int64_t, int64_t, double, int64_t>(
          {{1, 1, 1, 0, 1.0, 1},
           {50, 2, 4, 0, 0.0, 50},
           {400, 3, 7, 0, 0.02, 150},
           {400, 5, 6, 0, 0.05, 150},
           {90, 4, 40, 0, 0.3, 31},
           {120, 2, 5, 3, 0.05, 70},
           {17000, 1, 300, 1, 0.002, 17000}}));
  INFO(rows << " rows of " << sources << " sources over " << lags << " lags");
  const auto batch = make_event_batch(rows, sources, 3, lags, covariates, density, block_rows);
  const trainer::Likelihood likelihood{
      trainer::Family::poisson, lags % 2 == 0 ? trainer::Link::log : trainer::Link::softplus};
  const auto history = design::Term::history(
      design::make_basis(lags > 5 ? "raised-cosine-log:6" : "bspline:4", lags, ""), sources);
  std::vector<trainer::SumsWanted> wanted = mixed_sums();
  if (rows == 400) wanted.resize(45, trainer::SumsWanted::gradient);  // Several tiles.
  trainer::Query query = make_query(likelihood, history.size + covariates, 3, wanted);
  query.design = design::Design({history, {.size = covariates}});
  query.columns[3].measure = trainer::Measure::score;
  query.columns[4].measure = trainer::Measure::expected;
  query.columns[5].measure = trainer::Measure::error;
  std::fill_n(query.centre.begin(), history.size, 0);
  check_against_reference(query, {batch});
  trainer::Query blocks = query;  // Without a whole Hessian, a history need not be expanded.
  blocks.columns[0].wanted = blocks.columns[4].wanted = trainer::SumsWanted::diagonal;
  check_against_reference(blocks, {batch});
  if (rows == 400) {  // As at the start of a fit, in enough tiles for threads to share them out.
    trainer::Query start = query;
    for (trainer::QueryColumn& column : start.columns) {
      column = {trainer::SumsWanted::diagonal, column.target, {}, {column.coefficients[0]}};
      column.coefficients.resize(query.features() + 1);
    }
    start.likelihood = trainer::Family::poisson;
    check_against_reference(start, {batch});
  }
}

TEST_CASE("Filters that cancel leave the mean, though a product of their gains would underflow",
          "[conformance]") {
  const double strength = GENERATE(0.5, 100.0, 400.0, -400.0);
  // Four sources fire just before the one row, which has no spike.
  const auto batch = std::make_shared<data::Batch>();
  batch->schema = {{"x", data::DType::int32, data::Layout::events, {4}},
                   {"y", data::DType::int32, data::Layout::events, {1}}};
  batch->blocks.push_back(
      {1,
       {data::Tensor::events(1, 4, {1, 2, 1, 2}, {0, 1, 2, 3}, {-1, -1, -1, -1}),
        data::Tensor::events(1, 1, {}, {}, {})}});
  const trainer::Query query{
      trainer::Family::poisson,
      trainer::Rows::all,
      {0, 0, 0, 0},
      {{trainer::SumsWanted::gradient, 0, {}, {1, -strength, -strength, strength, strength}}},
      design::Design({design::Term::history({"", 1, 1, {1}}, 4)})};
  for (const auto& evaluator : all_backends()) {
    INFO(evaluator->description());
    const trainer::ColumnSums sums = evaluate(*evaluator, query, {batch}).columns[0];
    const double e = std::numbers::e;
    CHECK(sums.loss == Approx(e).epsilon(1e-13));
    CHECK(difference(sums.gradient, {e, e, 2 * e, e, 2 * e}) < 1e-13);
  }
}

}  // namespace
}  // namespace glmfeed::test
