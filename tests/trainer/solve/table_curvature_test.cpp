#include <cmath>

#include "base/random_bits.hpp"
#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/data.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/query/cross_tabulator.hpp"
#include "trainer/solve/curvature.hpp"

namespace glmfeed::test {
namespace {

using trainer::SumsWanted;
using trainer::Vector;

// Rows of some categories and then one number. `code(row, k)` gives a row's level of category k.
struct CodedTable {
  CodedTable(int64_t rows, const std::vector<int32_t>& levels, double alpha,
             const std::function<int64_t(int64_t row, size_t k)>& code)
      : batch(std::make_shared<data::Batch>(
            *make_batch(random_matrix(rows, 1, 1), random_matrix(rows, 1, 2), rows))) {
    std::vector<data::Input> inputs;
    for (const int32_t count : levels)
      inputs.push_back(
          {"k", data::Role::feature, data::InputKind::category, std::vector<std::string>(count)});
    inputs.push_back({"x"});
    problem = {.spec = {.alpha = alpha}, .rows = rows, .design = design::Design(inputs, false)};
    problem.centre.resize(problem.design.features);
    Matrix codes(rows);
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t k = 0; k < levels.size(); ++k)
        codes[row].push_back(static_cast<double>(code(row, k) % levels[k]));
    }
    add_tensor(*batch, data::codes_name, data::DType::int32, codes);
  }

  [[nodiscard]] std::shared_ptr<const trainer::CrossTables> tabulate(
      int64_t most_pairs = trainer::max_level_pairs) const {
    trainer::CrossTabulator tabulator(problem.design, problem.rows, 1, most_pairs);
    tabulator.add(*batch);
    return tabulator.finish();
  }

  // The curvature, and the objective's Hessian times `truth`, summed row by row.
  [[nodiscard]] auto measure(SumsWanted wanted, const trainer::SolverThreads& threads = {}) const {
    trainer::Query query = problem.query(trainer::Rows::all);
    query.columns = {{.wanted = wanted, .coefficients = Vector(problem.size())},
                     {.wanted = SumsWanted::product, .coefficients = truth()}};
    query.cross_tables = tabulate();
    const trainer::Sums sums = evaluate(*trainer::make_cpu_evaluator(0), query, {batch});
    return std::pair(trainer::Curvature::from_sums(
                         {sums.columns[0].curvature, wanted, sums.weight, query.cross_tables.get()},
                         trainer::Penalty(problem), threads),
                     trainer::Penalty(problem).smooth_gradient(
                         truth(), trainer::scaled(1 / sums.weight, sums.columns[1].gradient)));
  }

  [[nodiscard]] Vector truth() const { return random_matrix(1, problem.size(), 3)[0]; }

  std::shared_ptr<data::Batch> batch;
  trainer::Problem problem;
};

int64_t any_level(int64_t row, size_t k) { return static_cast<int64_t>(random_bits(k, row) >> 1U); }

double distance(Vector a, const Vector& b) {
  trainer::add_scaled(a, -1, b);
  return std::sqrt(trainer::dot(a, a) / trainer::dot(b, b));
}

TEST_CASE("Well and weakly linked levels are both solved exactly", "[table_curvature]") {
  const bool is_chain = GENERATE(false, true);
  const CodedTable table(6000, {4, 600, 1000}, GENERATE(0, 1e-7), [&](int64_t row, size_t k) {
    if (k == 2) return row / 6;
    return k == 1 && is_chain ? row / 10 + row % 2 : any_level(row, k);
  });
  const auto [curvature, product] = table.measure(SumsWanted::level_pairs);
  CHECK(curvature->is_exact);
  CHECK(curvature->skipped.empty());
  CHECK(distance(curvature->solve(product), table.truth()) < 1e-5);
}

TEST_CASE("Nested levels are skipped as the whole Hessian skips them", "[table_curvature]") {
  const std::vector<int32_t> levels =
      GENERATE(std::vector{120, 3, 30, 6}, std::vector{6, 30, 3, 120});
  const CodedTable table(900, levels, 0, [&](int64_t row, size_t k) {
    return levels[k] == 3 ? any_level(row, k) : row;
  });
  const std::vector<int64_t> skipped = table.measure(SumsWanted::level_pairs).first->skipped;
  CHECK(skipped.size() == 29 + 5);
  CHECK(skipped == table.measure(SumsWanted::hessian).first->skipped);
}

TEST_CASE("A relation among three categories costs a level, and never the intercept",
          "[table_curvature]") {
  const int32_t cohorts = GENERATE(30, 1500);  // For conjugate gradients, and for a factorization.
  const CodedTable table(int64_t{5} * cohorts, {cohorts, 5, cohorts + 4}, 0,
                         [](int64_t row, size_t k) {
                           return k == 0 ? row / 5 : k == 1 ? row % 5 : row / 5 + 4 - row % 5;
                         });
  const auto [curvature, product] = table.measure(SumsWanted::level_pairs);
  REQUIRE(curvature->skipped.size() == 1);
  CHECK(curvature->skipped[0] > 0);
  CHECK(trainer::dot(curvature->solve(product), product) ==
        Approx(trainer::dot(table.truth(), product)).epsilon(1e-9));
}

TEST_CASE("Without pairs, the bound is no less than the gap", "[table_curvature]") {
  const CodedTable table(2000, {40, 20, 100}, 1e-4,
                         [](int64_t row, size_t k) { return k == 0 ? any_level(row, k) : row; });
  const auto [curvature, product] = table.measure(SumsWanted::levels);
  CHECK_FALSE(curvature->is_exact);
  const double bound = curvature->gap_bound({.gradient = product}, trainer::Penalty(table.problem));
  CHECK(bound >= trainer::dot(table.truth(), product) / 2);
  CHECK(std::isfinite(bound));
}

TEST_CASE("Pairs of levels are listed once, and only within their budget", "[table_curvature]") {
  const CodedTable table(3000, {500, 300}, 0, [](int64_t row, size_t /*k*/) { return row; });
  CHECK(trainer::count_pairs(*table.tabulate(1500)) == 1500);
  CHECK_FALSE(table.tabulate(1499));
  check_error([&] { static_cast<void>(table.tabulate()->front().find(0, 1)); },
              "has the data changed", Fault::run);
}

TEST_CASE("A stop ends a factorization", "[table_curvature]") {
  const CodedTable table(3000, {500, 100}, 0, any_level);
  const std::stop_source stop;
  stop.request_stop();
  const SumsWanted wanted = GENERATE(SumsWanted::level_pairs, SumsWanted::hessian);
  check_error(
      [&] {
        static_cast<void>(table.measure(wanted, {1, stop.get_token()}));
      },
      "stopped", Fault::run);
}

}  // namespace
}  // namespace glmfeed::test
