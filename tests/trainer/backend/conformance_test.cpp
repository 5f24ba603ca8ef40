#include <cmath>

#include "base/permutation.hpp"
#include "base/random_bits.hpp"
#include "base/serializer.hpp"
#include "support/backends.hpp"
#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/data.hpp"
#include "trainer/backend/reference/reference.hpp"
#include "trainer/query/cross_tabulator.hpp"
#include "trainer/query/multinomial.hpp"

namespace glmfeed::test {
namespace {

Matrix random_targets(trainer::Family family, int64_t rows, int64_t outputs) {
  Matrix y = random_matrix(rows, outputs, 99);
  for (auto& row : y) {
    for (double& value : row) {
      if (family == trainer::Family::binomial) value = value > 1.8 ? 0.25 : value > 0 ? 1 : 0;
      if (family == trainer::Family::poisson) value = std::floor(value * value);
    }
  }
  return y;
}

void uncentre_levels(trainer::Query& query) {
  for (const int32_t feature : trainer::TableLayout(query.design).slot_features) {
    if (feature >= 0) query.centre[feature] = 0;
  }
}

TEST_CASE("Every back end gives the sums worked out by hand", "[conformance]") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  // Centred, the rows are (1, 0, 2) and (1, 2, 0); the predictors are 5 and -1.
  const auto batch = make_batch({{1, 2}, {3, 0}}, {{8}, {4}}, 1, data::DType::float64, layout);
  const trainer::QueryColumn column{trainer::SumsWanted::hessian, 0, {2, 4}, {1, -1, 2}};
  for (const auto& evaluator : all_backends()) {
    INFO(evaluator->description());
    const trainer::Sums sums = evaluate(
        *evaluator, {trainer::Family::gaussian, trainer::Rows::all, {1, 0}, {column}}, {batch});
    CHECK(sums.rows == 2);
    CHECK(sums.columns[0].loss == 4);
    CHECK(sums.columns[0].gradient == std::vector<double>{0, -4, 4});
    CHECK(sums.columns[0].curvature == std::vector<double>{2, 0, 0, 2, 4, 0, 2, 0, 4});
  }
}

TEST_CASE("Every back end matches the reference on awkward shapes", "[conformance]") {
  const auto [rows, features] = GENERATE(table<int64_t, int64_t>(
      {{1, 1}, {5, 0}, {3, 7}, {9, 8}, {700, 3}, {37, 31}, {300, 32}, {261, 67}}));
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const data::DType dtype =
      GENERATE(data::DType::float32, data::DType::float64, data::DType::int16);
  const auto family = static_cast<trainer::Family>((rows + features + data::size_of(dtype)) % 3);
  INFO(rows << " x " << features << ", " << name_of(layout) << ", " << name_of(dtype) << ", "
            << name_of(family));
  const auto batch =
      make_batch(random_matrix(rows, features, 1, layout == data::Layout::csr ? 0.3 : 1),
                 random_targets(family, rows, 3), 290, dtype, layout);
  check_against_reference(make_query(family, features, 3, mixed_sums()), {batch, batch});
}

TEST_CASE("A float32 column far from zero loses nothing, in any block", "[conformance]") {
  const double shift = GENERATE(0, 8, 1e3, 1e7);
  Matrix x = random_matrix(600, 11, 1);
  for (auto& row : x) row[4] += shift;
  trainer::Query query = make_query(trainer::Family::binomial, 11, 3, mixed_sums());
  query.centre[4] = shift + 0.1;
  const Matrix y = random_targets(trainer::Family::binomial, 600, 3);
  check_against_reference(query,
                          {make_batch(x, y, 295, data::DType::float32, data::Layout::dense)});
}

TEST_CASE("The CPU rounds early sums of float32 rows near the origin, and says so",
          "[conformance]") {
  const int64_t features = GENERATE(1, 8, 13, 300);
  const bool is_far = GENERATE(false, true);
  const data::DType dtype = GENERATE(data::DType::float32, data::DType::float64);
  Matrix x = random_matrix(603, features, 1);
  for (auto& row : x) row[0] += is_far ? 1e6 : 0;
  const auto batch = make_batch(x, random_targets(trainer::Family::poisson, 603, 3), 301, dtype);
  trainer::Query query = make_query(trainer::Family::poisson, features, 3, mixed_sums());
  query.centre[0] = is_far ? 1e6 : 0.1;
  const trainer::Sums exact = evaluate(*trainer::make_reference_evaluator(), query, {batch});
  for (trainer::QueryColumn& column : query.columns) column.is_early = true;
  const bool rounds = !is_far && dtype == data::DType::float32;
  for (const auto& evaluator : all_backends()) {
    if (!evaluator->description().starts_with("cpu")) continue;
    INFO(evaluator->description() << ", " << features << " features");
    const trainer::Sums early = evaluate(*evaluator, query, {batch});
    for (size_t c = 0; c < query.columns.size(); ++c) {
      const trainer::ColumnSums& own = early.columns[c];
      const trainer::ColumnSums& expected = exact.columns[c];
      const double error = std::max(difference(own.gradient, expected.gradient),
                                    difference({own.loss, own.max_predictor_change},
                                               {expected.loss, expected.max_predictor_change}));
      CHECK(own.is_rounded == rounds);
      CHECK(error < (rounds ? 2e-6 : 1e-11));
      CHECK(difference(own.curvature, expected.curvature) < 1e-5);
    }
  }
}

TEST_CASE("A column for the loss alone keeps its loss and slope exact beside early ones",
          "[conformance]") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const auto batch =
      make_batch(random_matrix(200, 9, 1), random_targets(trainer::Family::poisson, 200, 1), 90,
                 data::DType::float32, layout);
  trainer::Query query = make_query(trainer::Family::poisson, 9, 1,
                                    {trainer::SumsWanted::gradient, trainer::SumsWanted::gradient});
  std::fill(query.columns[1].coefficients.begin() + 1, query.columns[1].coefficients.end(), 0);
  const auto exact = evaluate(*trainer::make_reference_evaluator(), query, {batch}).columns[1];
  query.columns[0].is_early = query.columns[1].is_for_loss = true;
  for (const auto& evaluator : all_backends()) {
    INFO(evaluator->description());
    const auto own = evaluate(*evaluator, query, {batch}).columns[1];
    CHECK(difference({own.loss, own.gradient[0]}, {exact.loss, exact.gradient[0]}) < 1e-12);
  }
}

TEST_CASE("Every back end matches the reference for many columns", "[conformance]") {
  const auto [rows, features] = GENERATE(table<int64_t, int64_t>({{3, 0}, {141, 5}, {270, 21}}));
  const data::DType dtype = GENERATE(data::DType::float32, data::DType::float64);
  Matrix y = random_targets(trainer::Family::poisson, rows, 2);
  y.back()[0] = 1e6;
  const auto batch = make_batch(random_matrix(rows, features, 1), y, 290, dtype);
  std::vector wanted(29, trainer::SumsWanted::gradient);
  wanted[0] = trainer::SumsWanted::max_predictor_change;
  wanted[7] = GENERATE(trainer::SumsWanted::diagonal, trainer::SumsWanted::hessian);
  check_against_reference(make_query(trainer::Family::poisson, features, 2, wanted),
                          {batch, batch});
}

TEST_CASE("Every back end matches the reference for one output of wide rows", "[conformance]") {
  const trainer::Family family =
      GENERATE(trainer::Family::gaussian, trainer::Family::binomial, trainer::Family::poisson);
  const int64_t features = GENERATE(130, 1025);
  const data::DType dtype = GENERATE(data::DType::float32, data::DType::float64);
  const auto batch =
      make_batch(random_matrix(75, features, 1), random_targets(family, 75, 1), 50, dtype);
  check_against_reference(make_query(family, features, 1, {trainer::SumsWanted::gradient}),
                          {batch});
  check_against_reference(
      make_query(family, features, 1,
                 {trainer::SumsWanted::gradient, trainer::SumsWanted::max_predictor_change}),
      {batch});
}

TEST_CASE("Every back end matches the reference for gradients alone", "[conformance]") {
  const auto [rows, features] = GENERATE(
      table<int64_t, int64_t>({{1, 0}, {1100, 3}, {40, 33}, {19, 1024}, {5, 4096}, {3, 4097}}));
  const data::DType dtype = GENERATE(data::DType::float32, data::DType::float64);
  INFO(rows << " x " << features << ", " << name_of(dtype));
  const auto batch = make_batch(random_matrix(rows, features, 1),
                                random_targets(trainer::Family::binomial, rows, 2), 290, dtype);
  check_against_reference(
      make_query(trainer::Family::binomial, features, 2,
                 {trainer::SumsWanted::max_predictor_change, trainer::SumsWanted::gradient,
                  trainer::SumsWanted::gradient}),
      {batch, batch, batch});
}

// The intercept, and then `count` features in a scattered order.
trainer::WorkingSetRequest working_set(int32_t count, int64_t features, int64_t known = 0) {
  trainer::WorkingSetRequest request{{0}, known};
  const Permutation order(features, count);
  for (int32_t i = 0; i < count; ++i)
    request.positions.push_back(1 + static_cast<int32_t>(order(i)));
  return request;
}

TEST_CASE("Every back end matches the reference for working sets", "[conformance]") {
  constexpr int64_t features = 1100;
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const data::DType dtype = GENERATE(data::DType::float32, data::DType::float64);
  const auto batch =
      make_batch(random_matrix(140, features, 1, layout == data::Layout::csr ? 0.2 : 1),
                 random_targets(trainer::Family::poisson, 140, 1), 19, dtype, layout);
  trainer::Query query = make_query(trainer::Family::poisson, features, 1,
                                    std::vector(5, trainer::SumsWanted::gradient));
  query.columns[0].working_set = working_set(0, features);
  query.columns[1].working_set = working_set(31, features);
  query.columns[2].working_set = working_set(70, features, 45);
  query.columns[3].working_set = working_set(70, features, 71);
  query.columns[4].working_set = working_set(64, features, 32);
  query.columns[4].working_set.is_rough = true;
  for (const size_t c : {1, 4}) {  // Few coefficients are not 0, as in a lasso.
    for (size_t a = 1; a <= features; ++a) query.columns[c].coefficients[a] *= a % 50 == c ? 1 : 0;
  }
  check_against_reference(query, {batch, batch, batch, batch});
}

TEST_CASE("Every back end matches the reference for several columns of very wide rows",
          "[conformance]") {
  const int64_t features = GENERATE(4099, 4112);
  const data::DType dtype =
      GENERATE(data::DType::float32, data::DType::float64, data::DType::int16);
  const auto batch =
      make_batch(random_matrix(31, features, 1), random_targets(trainer::Family::binomial, 31, 2),
                 GENERATE(1, 11), dtype);
  std::vector wanted(5, trainer::SumsWanted::gradient);
  wanted[1] = trainer::SumsWanted::diagonal;
  check_against_reference(make_query(trainer::Family::binomial, features, 2, wanted), {batch});
}

TEST_CASE("Every back end matches the reference on wide sparse rows", "[conformance]") {
  const auto batch = [](int64_t rows, double density) {
    return make_batch(random_matrix(rows, 700, rows, density),
                      random_targets(trainer::Family::poisson, rows, 2), 25, data::DType::float64,
                      data::Layout::csr);
  };
  trainer::Query query =
      make_query(trainer::Family::poisson, 700, 2,
                 {trainer::SumsWanted::diagonal, trainer::SumsWanted::max_predictor_change,
                  trainer::SumsWanted::gradient});
  check_against_reference(query, {batch(60, 0.01), batch(3, 0), batch(9, 0.5)});
  query.centre.assign(700, 0);
  check_against_reference(query, {batch(60, 0.01), batch(3, 0), batch(9, 0.5)});
}

// Adds a tensor of one column, whose values are `value(row within its block)`.
void add_column(data::Batch& batch, std::string_view name, data::DType dtype,
                double (*value)(int64_t)) {
  Matrix column;
  for (const data::Block& block : batch.blocks) {
    for (int64_t row = 0; row < block.rows; ++row) column.push_back({value(row)});
  }
  add_tensor(batch, name, dtype, column);
}

data::Batch with_weights(data::Batch batch) {
  add_column(batch, data::weights_name, data::DType::float32,
             [](int64_t row) { return static_cast<double>(1 + row % 5) / 4; });
  return batch;
}

TEST_CASE("Every back end matches the reference for each family, link and measure",
          "[conformance]") {
  const trainer::Likelihood likelihood =
      GENERATE(as<trainer::Likelihood>(), trainer::Family::poisson, trainer::Family::gamma,
               trainer::Family::tweedie, trainer::Family::inverse_gaussian,
               trainer::Family::negative_binomial,
               trainer::Likelihood(trainer::Family::binomial, trainer::Link::probit),
               trainer::Likelihood(trainer::Family::binomial, trainer::Link::cloglog),
               trainer::Likelihood(trainer::Family::binomial, trainer::Link::log),
               trainer::Likelihood(trainer::Family::gaussian, trainer::Link::inverse),
               trainer::Likelihood(trainer::Family::gamma, trainer::Link::identity),
               trainer::Likelihood(trainer::Family::tweedie, trainer::Link::softplus));
  INFO(name_of(likelihood.family) << ", " << name_of(likelihood.link));
  Matrix y = random_targets(trainer::Family::binomial, 43, 2);
  for (auto& row : y) row[0] = row[1] = std::max(row[0], likelihood.power() < 2 ? 0 : 0.1);
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  data::Batch batch =
      with_weights(*make_batch(random_matrix(43, 5, 1), y, 30, data::DType::float64, layout));
  add_column(batch, data::exposures_name, data::DType::float64,
             [](int64_t row) { return 1 + static_cast<double>(row) / 1e3; });
  for (const auto& wanted :
       {std::vector(6, trainer::SumsWanted::hessian),
        {trainer::SumsWanted::gradient, trainer::SumsWanted::max_predictor_change}}) {
    trainer::Query query = make_query(likelihood, 5, 2, wanted);
    for (size_t c = 0; c < wanted.size(); ++c) {
      trainer::QueryColumn& column = query.columns[c];
      for (double& value : column.coefficients) value /= 10;
      column.coefficients[0] = trainer::predictor_at(likelihood.link, 0.5);
      column.measure = static_cast<trainer::Measure>(c);
      column.shape = 1.2 + 0.1 * static_cast<double>(c);
    }
    check_against_reference(query, {std::make_shared<data::Batch>(batch)});
  }
}

TEST_CASE("Every back end matches the reference for classes and categories", "[conformance]") {
  const int32_t levels = GENERATE(3, 40);  // Expanded to dense rows, and to sparse ones.
  data::Batch batch = with_weights(
      *make_batch(random_matrix(70, 1, 1), random_targets(trainer::Family::poisson, 70, 1), 41));
  add_column(batch, data::codes_name, data::DType::int32,
             [](int64_t row) { return static_cast<double>(row % 3); });
  trainer::Query query = make_query(trainer::Family::multinomial, levels, 1, {});
  query.design = design::Design(
      std::vector<data::Input>{
          {"k", data::Role::feature, data::InputKind::category, std::vector<std::string>(levels)},
          {"x"}},
      false);
  if (query.design.layout == data::Layout::csr) uncentre_levels(query);
  for (const trainer::SumsWanted wanted : mixed_sums()) {
    const trainer::Measure measure =
        wanted == trainer::SumsWanted::hessian    ? trainer::Measure::score
        : wanted == trainer::SumsWanted::diagonal ? trainer::Measure::error
                                                  : trainer::Measure::working;
    trainer::add_columns(
        {wanted, 0, {}, random_matrix(1, 4 * (levels + 1), query.columns.size())[0], measure},
        {0, 1, 2, 3}, query);
  }
  check_against_reference(query, {std::make_shared<data::Batch>(batch)});
}

TEST_CASE("Every back end matches the reference for several categories among numbers",
          "[conformance]") {
  constexpr int64_t rows = 600;
  const int32_t numbers = GENERATE(0, 1, 9);
  const bool keeps_all = GENERATE(false, true);
  const std::array counts{30, 1, 4, 17};
  std::vector<data::Input> inputs(numbers, {"x"});
  for (size_t k = 0; k < counts.size(); ++k) {
    inputs.insert(inputs.begin() + std::min(inputs.size(), 2 * k),
                  {"k", data::Role::feature, data::InputKind::category,
                   std::vector<std::string>(counts.at(k))});
  }
  data::Batch batch = *make_batch(random_matrix(rows, numbers, 1),
                                  random_targets(trainer::Family::poisson, rows, 1), 301);
  Matrix codes(rows, std::vector<double>(counts.size()));
  for (uint64_t draws = 0; auto& row : codes) {
    for (size_t k = 0; k < counts.size(); ++k)
      row[k] = static_cast<double>(random_bits(1, draws++) % counts.at(k));
  }
  add_tensor(batch, data::codes_name, data::DType::int32, codes);
  const design::Design design(inputs, keeps_all);
  trainer::Query query = make_query(trainer::Family::poisson, design.features, 1, mixed_sums());
  query.design = design;
  uncentre_levels(query);
  const auto weighted = std::make_shared<data::Batch>(with_weights(batch));
  check_against_reference(query, {weighted});
  query.columns[2].working_set = working_set(40, design.features, 3);
  check_against_reference(query, {weighted});
  query.columns[2].working_set = {};

  trainer::CrossTabulator tabulator(design, rows, 2, /*most_pairs=*/1000);
  REQUIRE(tabulator.needs_rows());
  tabulator.add(batch);
  query.cross_tables = tabulator.finish();
  REQUIRE(query.cross_tables);
  query.columns[2].wanted = trainer::SumsWanted::levels;
  query.columns[5].wanted = trainer::SumsWanted::level_pairs;
  query.columns[6].wanted = trainer::SumsWanted::product;
  check_against_reference(query, {weighted});
}

TEST_CASE("A product is the Hessian times its coefficients", "[conformance]") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const data::DType dtype = GENERATE(data::DType::float32, data::DType::float64);
  std::vector wanted(GENERATE(2, 20), trainer::SumsWanted::product);
  wanted[0] = trainer::SumsWanted::hessian;
  const trainer::Query query = make_query(trainer::Family::poisson, 9, 1, wanted);
  const auto batch = std::make_shared<data::Batch>(with_weights(
      *make_batch(random_matrix(301, 9, 1), random_targets(trainer::Family::poisson, 301, 1), 290,
                  dtype, layout)));
  check_against_reference(query, {batch});
  const trainer::Sums sums = evaluate(*trainer::make_reference_evaluator(), query, {batch});
  std::vector<double> product(10);
  for (size_t a = 0; a < 10; ++a) {
    for (size_t b = 0; b < 10; ++b) {
      product[a] += sums.columns[0].curvature[std::max(a, b) * 10 + std::min(a, b)] *
                    query.columns[1].coefficients[b];
    }
  }
  CHECK(difference(sums.columns[1].gradient, product) < 1e-12);
}

TEST_CASE("Far predictors are exact, and an overflow is not hidden", "[conformance]") {
  const auto batch = make_batch({{-1e4}, {-30}, {30}, {800}}, {{0}, {1}, {1}, {0}}, 4);
  const trainer::QueryColumn column{trainer::SumsWanted::hessian, 0, {}, {0, 1}};
  check_against_reference({trainer::Family::binomial, trainer::Rows::all, {0}, {column}}, {batch});
  for (const auto& evaluator : all_backends()) {
    const trainer::Sums sums = evaluate(
        *evaluator, {trainer::Family::poisson, trainer::Rows::all, {0}, {column}}, {batch});
    CHECK_FALSE(std::isfinite(sums.columns[0].loss));
  }
}

TEST_CASE("A sweep that is saved and restored keeps its bits", "[conformance][threads]") {
  constexpr int64_t card_leg = 4 + 15 * 16;  // A short group of batches, and 15 whole ones.
  constexpr int64_t count = 2 * card_leg + 3;
  const auto batch =
      make_batch(random_matrix(3, 2, 1), random_targets(trainer::Family::poisson, 3, 1), 2);
  const trainer::Query query =
      make_query(trainer::Family::poisson, 2, 1, {trainer::SumsWanted::gradient});
  for (const auto& evaluator : all_backends()) {
    INFO(evaluator->description());
    evaluator->begin(query);
    for (int64_t i = 0; i < count - 2; ++i) evaluator->add(batch);
    int64_t covered = 0;
    const auto list = [&](Fields& field) {
      field.raw("sums", [&](Fields& map) { covered = evaluator->list_partial_sums(map); });
    };
    const std::string saved = Fields::save(list);
    for (int64_t i = count - 2; i < count; ++i) evaluator->add(batch);
    const trainer::Sums whole = evaluator->finish();

    evaluator->begin(query);
    const int64_t covered_when_saved = std::exchange(covered, -1);
    Fields::load(saved, "the sums", list);
    REQUIRE(covered == covered_when_saved);
    for (int64_t i = covered; i < count; ++i) evaluator->add(batch);
    const trainer::Sums resumed = evaluator->finish();
    CHECK((covered >= 2 * card_leg || evaluator->description().starts_with("reference")));
    CHECK(resumed.rows == 3 * count);
    CHECK(resumed.columns[0].loss == whole.columns[0].loss);
    CHECK(resumed.columns[0].gradient == whole.columns[0].gradient);
  }
}

TEST_CASE("A back end repeats its bits, and lets go of batches", "[conformance][threads]") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const auto batch =
      make_batch(random_matrix(900, 21, 1, 0.6), random_targets(trainer::Family::poisson, 900, 2),
                 70, data::DType::float32, layout);
  const trainer::Query query = make_query(trainer::Family::poisson, 21, 2, mixed_sums());
  for (const auto& evaluator : all_backends()) {
    INFO(evaluator->description());
    const trainer::Sums first = evaluate(*evaluator, query, {batch, batch});
    CHECK(batch.use_count() == 1);
    evaluator->begin(make_query(trainer::Family::poisson, 21, 2, {trainer::SumsWanted::gradient}));
    evaluator->add(batch);  // This query is abandoned.
    const trainer::Sums second = evaluate(*evaluator, query, {batch, batch});
    CHECK(second.columns[0].loss == first.columns[0].loss);
    CHECK(second.columns[0].curvature == first.columns[0].curvature);
    CHECK(second.columns[6].gradient == first.columns[6].gradient);
    CHECK(evaluate(*evaluator, query, {}).columns[2].gradient == std::vector<double>(22));
  }
}

}  // namespace
}  // namespace glmfeed::test
