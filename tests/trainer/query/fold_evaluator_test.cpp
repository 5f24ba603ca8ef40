#include "trainer/query/fold_evaluator.hpp"

#include "support/backends.hpp"
#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/data.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {
namespace {

// The reference's sums for one column, over a copy of the rows that the choice takes.
trainer::ColumnSums sums_of_copy(const trainer::Query& query, size_t column, const Matrix& x,
                                 const Matrix& y, const std::vector<int32_t>& row_folds) {
  Matrix own_x;
  Matrix own_y;
  for (size_t row = 0; row < x.size(); ++row) {
    if (!query.folds.choices[column].takes(row_folds[row])) continue;
    own_x.push_back(x[row]);
    own_y.push_back(y[row]);
  }
  const trainer::Query alone{query.likelihood, query.rows, query.centre, {query.columns[column]}};
  return evaluate(*trainer::make_reference_evaluator(), alone, {make_batch(own_x, own_y, 100)})
      .columns[0];
}

void check_same_sums(const trainer::ColumnSums& actual, const trainer::ColumnSums& expected) {
  CHECK(actual.loss == Approx(expected.loss).epsilon(1e-12));
  for (const auto vector : {&trainer::ColumnSums::gradient, &trainer::ColumnSums::curvature,
                            &trainer::ColumnSums::working_rows}) {
    REQUIRE((actual.*vector).size() == (expected.*vector).size());
    for (size_t a = 0; a < (actual.*vector).size(); ++a) {
      CHECK((actual.*vector)[a] == Approx((expected.*vector)[a]).epsilon(1e-12).margin(1e-12));
    }
  }
}

TEST_CASE("Each column sums the rows of the folds that it chooses", "[folds]") {
  constexpr int64_t rows = 23;
  const trainer::FoldKind kind = GENERATE(trainer::FoldKind::block, trainer::FoldKind::group);
  const Matrix x = random_matrix(rows, 3, 1);
  const Matrix y = random_matrix(rows, 1, 2);
  data::Batch batch =
      *make_batch(x, y, 5, data::DType::float64, GENERATE(data::Layout::dense, data::Layout::csr));
  batch.slice = {0, 0, rows};
  // Rows lie in groups 0 to 4 in turn, or in blocks of 8, 8 and 7.
  const trainer::Folds folds{kind, 3, 0, 1, {0, 1, 2, 3, 4}, {2, 0, 1, 1, 0}};
  std::vector<int32_t> row_folds(rows);
  for (int32_t row = 0; row < rows; ++row) {
    row_folds[row] = kind == trainer::FoldKind::block ? row / 8 : folds.group_folds[row % 5];
  }
  batch.schema.push_back({std::string(data::groups_name)});
  for (data::Block& block : batch.blocks) {
    Matrix groups{{0}, {1}, {2}, {3}, {4}};
    groups.resize(block.rows);
    block.tensors.push_back(make_tensor(groups, data::DType::float64, data::Layout::dense));
  }
  const data::Catalog catalog(
      {.schema = batch.schema, .files = {{.rows = rows}}, .batch_rows = rows});

  // Most of the columns ask the same apart from their folds, and so share their sums.
  const trainer::QueryColumn same{trainer::SumsWanted::hessian, 0, {}, {1, -1, 2, 0.5}};
  trainer::QueryColumn other{trainer::SumsWanted::diagonal, 0, {}, {0, 3, 1, -2}};
  // A working set has the CPU back end tell the folds apart itself.
  if (GENERATE(false, true)) other.working_set = {{0, 3, 1}, 1};
  trainer::Query query{{}, trainer::Rows::all, {0.5, 0, 0}, {same, same, other, same, same}};
  query.folds = {std::make_shared<trainer::Folds>(folds),
                 {trainer::FoldChoice::without(0),
                  trainer::FoldChoice::without(1),
                  trainer::FoldChoice::only(2),
                  trainer::FoldChoice::only(0),
                  {}}};
  for (const auto& back_end : all_backends()) {
    INFO(back_end->description());
    trainer::FoldEvaluator evaluator(*back_end, catalog, 2);
    const trainer::Sums sums = evaluate(evaluator, query, {std::make_shared<data::Batch>(batch)});
    CHECK(sums.rows == rows);
    for (int32_t fold = 0; fold < 3; ++fold) {
      CHECK(sums.folds.at(fold).rows == std::ranges::count(row_folds, fold));
    }
    for (size_t c = 0; c < query.columns.size(); ++c) {
      check_same_sums(sums.columns.at(c), sums_of_copy(query, c, x, y, row_folds));
    }
  }
}

}  // namespace
}  // namespace glmfeed::test
