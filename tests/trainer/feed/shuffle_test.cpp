#include "trainer/feed/shuffle.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("A pass has every batch once, in windows that span the data") {
  const int64_t rows = GENERATE(1, 95, 1003, 5000);
  const int64_t minibatch = GENERATE(1, 64, 2000);
  const auto catalog = std::make_shared<data::Catalog>(
      data::Manifest{.schema = {{"x", data::DType::float64, data::Layout::dense, {1}}},
                     .files = {{"a", 0, rows}},
                     .batch_rows = 10});
  const trainer::Shuffle shuffle(catalog, 8, minibatch, 1, 5);
  std::vector<int> seen(catalog->batches());
  int64_t parts = 0;
  for (int64_t number = 0; number < shuffle.windows(); ++number) {
    const trainer::Shuffle::Window window = shuffle.window(3, number);
    CHECK(window.share.parts > 0);
    parts += window.share.parts;
    for (int64_t stretch = 0; const int64_t batch : window.batches) {
      ++seen.at(batch);
      CHECK(batch / shuffle.windows() == stretch++);
    }
  }
  CHECK(seen == std::vector<int>(seen.size(), 1));
  CHECK(parts == (rows + minibatch - 1) / minibatch);
}

TEST_CASE("The minibatches of a row shuffle hold every row once, with its own target") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const int64_t rows = GENERATE(1, 2, 65, 700);
  Matrix numbers;
  for (int64_t row = 0; row < rows; ++row) numbers.push_back({0, static_cast<double>(row)});
  const auto batch = make_batch(numbers, numbers, 37, data::DType::float32, layout);
  const data::RowShuffle row_shuffle({batch, batch}, {1, 0, 9}, 0);
  std::vector<int> seen(rows);
  for (int64_t part = 0; part < 9; ++part) {
    const Matrix x = rows_of(*row_shuffle.gather(part), "x");
    CHECK(x == rows_of(*row_shuffle.gather(part), "y"));
    double sum = 0;
    for (const auto& row : x) {
      ++seen.at(static_cast<size_t>(row[1]));
      sum += row[1];
    }
    if (rows == 700) CHECK(sum / static_cast<double>(x.size()) == Approx(350).margin(70));
  }
  CHECK(seen == std::vector<int>(rows, 2));
}

}  // namespace
}  // namespace glmfeed::test
