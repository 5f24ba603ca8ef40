#include "trainer/query/event_rows.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"
#include "wire/codec.hpp"

namespace glmfeed::test {
namespace {

data::Batch one_source(int64_t rows, const std::vector<int64_t>& source_rows, int64_t spike_row) {
  const size_t count = source_rows.size();
  return {
      {0, 0, rows},
      0,
      {{"x", data::DType::int32, data::Layout::events, {1}},
       {"y", data::DType::int32, data::Layout::events, {1}}},
      {{rows,
        {data::Tensor::events(rows, 1, std::vector(count, 1), std::vector(count, 0), source_rows),
         data::Tensor::events(rows, 1, {2}, {0}, {spike_row})}}}};
}

TEST_CASE("Bins with no history and no spike are merged, however many") {
  constexpr int64_t rows = 1'000'000'000'000;
  const data::Batch batch = one_source(rows, {-2, 100, 102, rows - 2}, 50);
  const trainer::EventRows found({batch.schema, batch.blocks[0]},
                                 design::Term::history({"", 4, 1, {1, 1, 1, 1}}, 1), 6);
  // Rows 0 to 2, 50, 101 to 106, and the last.
  CHECK(found.idle_rows == rows - 11);
  REQUIRE(found.chunks.size() == 2);
  CHECK(found.chunks[0].spikes.at(0).row == 3);
  std::vector<std::array<int32_t, 3>> traces;
  for (const trainer::EventChunk& chunk : found.chunks) {
    for (const trainer::Trace& trace : chunk.traces)
      traces.push_back({trace.first_row, trace.rows, trace.first_lag});
  }
  CHECK(traces ==
        std::vector<std::array<int32_t, 3>>{{0, 3, 1}, {4, 2, 0}, {0, 2, 2}, {0, 4, 0}, {4, 1, 0}});
}

TEST_CASE("Events cross the wire only in order and within their block") {
  const auto cross = [](const data::Batch& batch) {
    return std::get<data::Batch>(
        wire::decode_answer(wire::encode(wire::Answer{"run", 1, 0, batch})).result);
  };
  CHECK(rows_of(cross(one_source(3, {-1, 2}, 1)), "y") == Matrix{{0}, {2}, {0}});
  const auto rows = GENERATE(std::vector<int64_t>{2, 1}, std::vector<int64_t>{1, 1},
                             std::vector<int64_t>{3}, std::vector<int64_t>{-max_count});
  check_error([&] { cross(one_source(3, rows, 1)); }, "out of order or range", Fault::run);
}

}  // namespace
}  // namespace glmfeed::test
