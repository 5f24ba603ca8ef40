#include "design/design.hpp"

#include <cmath>

#include "design/block_view.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "trainer/query/sums_wanted.hpp"

namespace glmfeed::test {
namespace {

using Names = std::vector<std::string>;
using Starts = std::vector<int64_t>;

data::Manifest table_with_levels(const Names& levels) {
  data::Manifest manifest;
  manifest.inputs = {{"age"},
                     {"claims", data::Role::target},
                     {"region", data::Role::feature, data::InputKind::category, levels},
                     {"power"}};
  manifest.lay_out_table();
  return manifest;
}

// One row, with an age of 30 and a power of 90.
data::Block row_with_code(int32_t code) {
  return {1,
          {make_tensor({{30, 90}}, data::DType::float64, data::Layout::dense),
           make_tensor({{1}}, data::DType::float64, data::Layout::dense),
           data::Tensor::dense(data::DType::int32, 1, 1, Bytes::adopt(std::vector{code}))}};
}

std::vector<double> features_at(const data::Manifest& manifest, const data::Block& block,
                                int64_t row = 0) {
  const design::Design design(manifest);
  std::vector<double> features(design.features);
  design::BlockView(manifest.schema, block, design).read_features(row, features);
  return features;
}

TEST_CASE("Each column of a table is a term with its own range of features", "[design]") {
  data::Manifest manifest = table_with_levels({"east", "north", "west"});
  const design::Design design(manifest);
  REQUIRE(design.terms().size() == 3);
  CHECK(design.terms()[1].first == 1);
  CHECK(design.terms()[1].size == 2);
  CHECK(design.names() == Names{"age", "region=north", "region=west", "power"});
  CHECK(design.group_starts() == Starts{0, 1, 3, 4});
  CHECK(features_at(manifest, row_with_code(0)) == std::vector<double>{30, 0, 0, 90});
  CHECK(features_at(manifest, row_with_code(2)) == std::vector<double>{30, 0, 1, 90});
  CHECK(std::isnan(features_at(manifest, row_with_code(-1))[2]));
  check_error([&] { features_at(manifest, row_with_code(3)); }, "no level", Fault::run);

  manifest.keep_all_levels = true;
  CHECK(features_at(manifest, row_with_code(0)) == std::vector<double>{30, 1, 0, 0, 90});
}

TEST_CASE("A category of one level has no feature and no group", "[design]") {
  const design::Design design(table_with_levels({"east"}));
  CHECK(design.names() == Names{"age", "power"});
  CHECK(design.group_starts() == Starts{0, 1, 2});
}

TEST_CASE("Many levels expand to sparse rows", "[design]") {
  const data::Manifest manifest = table_with_levels(Names(50));
  const design::Design design(manifest);
  CHECK(design.layout == data::Layout::csr);
  CHECK(design.values_per_row == 3);
  std::vector<double> expected(51);
  expected[0] = 30;
  expected[7] = 1;
  expected[50] = 90;
  CHECK(features_at(manifest, row_with_code(7)) == expected);
}

TEST_CASE("A million unnamed columns are one term", "[design]") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const design::Design design(
      data::Manifest{.schema = {{"x", data::DType::float32, layout, {1'000'000}}}});
  CHECK(design.terms().size() == 1);
  CHECK(design.features == 1'000'000);
  CHECK(design.layout == layout);
  CHECK(design.names().empty());
  CHECK(design.group_starts().empty());
}

TEST_CASE("A recording is a history and then its covariates", "[design]") {
  data::Manifest manifest{.schema = {{"x", data::DType::int32, data::Layout::events, {2}},
                                     {"c", data::DType::float64, data::Layout::dense, {3}}},
                          .feature_names = {"a", "b"}};
  manifest.basis = {"", 2, 2, {1, 2, 3, 4}};
  manifest.covariates = {{"speed"}, {"angle", manifest.basis}};
  const design::Design design(manifest);
  CHECK(design.names() == Names{"a[0]", "a[1]", "b[0]", "b[1]", "speed", "angle[0]", "angle[1]"});
  CHECK(design.group_starts() == Starts{0, 2, 4, 5, 7});

  // Source b fired five times two bins before the row, and source a once just before it.
  const data::Block block{1,
                          {data::Tensor::events(1, 2, {5, 1}, {1, 0}, {-2, -1}),
                           make_tensor({{7, 8, 9}}, data::DType::float64, data::Layout::dense)}};
  CHECK(features_at(manifest, block) == std::vector<double>{1, 2, 15, 20, 7, 8, 9});

  const trainer::CurvatureLayout layout(trainer::SumsWanted::diagonal, 7, design);
  Starts block_starts;
  for (int64_t a = 1; a <= 7; ++a) block_starts.push_back(layout.first(a));
  CHECK(block_starts == Starts{1, 1, 3, 3, 5, 5, 5});
}

TEST_CASE("A design of the used columns renumbers them, and drops all others", "[design]") {
  Matrix x(2, std::vector<double>(100));
  x[0][3] = 1, x[0][64] = 2, x[0][99] = 7, x[1][5] = 8, x[1][31] = 3;
  const auto batch = make_batch(x, {{0}, {0}}, 2, data::DType::float32, data::Layout::csr);
  const design::Design design =
      design::Design({{.kind = design::TermKind::sparse, .size = 100}}).with_only({3, 31, 64});
  CHECK(design.whole_features() == 100);
  CHECK(design.whole_number(2) == 64);
  const design::BlockView view(batch->schema, batch->blocks[0], design);
  Matrix rows(2, std::vector<double>(design.features));
  for (const int64_t row : {0, 1}) view.read_features(row, rows[row]);
  CHECK(rows == Matrix{{1, 0, 2}, {0, 3, 0}});
}

}  // namespace
}  // namespace glmfeed::test
