#include "trainer/query/row_predictor.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Dense and sparse rows give their predictors", "[row_predictor]") {
  const auto batch = make_batch({{9, 9}, {1, 2}, {3, 0}}, {{0}, {0}, {0}}, 3, data::DType::float32,
                                GENERATE(data::Layout::dense, data::Layout::csr));
  // Centred, the last two rows are (1, 0, 2) and (1, 2, 0).
  const trainer::Query query{
      .centre = {1, 0}, .columns = {{.coefficients = {1, -1, 2}}, {.coefficients = {0, 4, 3}}}};
  std::vector<double> predictors(4);
  trainer::RowPredictor(query).predict({batch->schema, batch->blocks[0]}, 1, predictors);
  CHECK(predictors == std::vector<double>{5, 6, -1, 8});
}

TEST_CASE("Sparse columns beyond a query's features count for nothing", "[row_predictor]") {
  const auto batch = make_batch({{2, 0, 7}}, {{0}}, 1, data::DType::float64, data::Layout::csr);
  double predictor = 0;
  trainer::RowPredictor({.centre = {0}, .columns = {{.coefficients = {1, 3}}}})
      .predict({batch->schema, batch->blocks[0]}, 0, {&predictor, 1});
  CHECK(predictor == 7);
}

}  // namespace
}  // namespace glmfeed::test
