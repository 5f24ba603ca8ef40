#include "trainer/glm/event_rows.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"
#include "wire/codec.hpp"

namespace glmfeed::test {
namespace {

Batch one_source(int64_t rows, const std::vector<int64_t>& source_rows, int64_t spike_row) {
  const size_t count = source_rows.size();
  return {{0, 0, rows},
          0,
          {{"x", DType::int32, Layout::events, {1}}, {"y", DType::int32, Layout::events, {1}}},
          {{rows,
            {Tensor::events(rows, 1, std::vector(count, 1), std::vector(count, 0), source_rows),
             Tensor::events(rows, 1, {2}, {0}, {spike_row})}}}};
}

TEST_CASE("Bins with no history and no spike are merged, however many") {
  constexpr int64_t rows = 1'000'000'000'000;
  const Batch batch = one_source(rows, {-2, 100, 102, rows - 2}, 50);
  const EventRows found({batch.schema, batch.blocks[0]}, {{"", 4, 1, {1, 1, 1, 1}}, 1}, 6);
  // Rows 0 to 2, 50, 101 to 106, and the last.
  CHECK(found.idle_rows == rows - 11);
  REQUIRE(found.chunks.size() == 2);
  CHECK(found.chunks[0].spikes.at(0).row == 3);
  std::vector<std::array<int32_t, 3>> traces;
  for (const EventChunk& chunk : found.chunks) {
    for (const Trace& trace : chunk.traces)
      traces.push_back({trace.first_row, trace.rows, trace.first_lag});
  }
  CHECK(traces ==
        std::vector<std::array<int32_t, 3>>{{0, 3, 1}, {4, 2, 0}, {0, 2, 2}, {0, 4, 0}, {4, 1, 0}});
}

TEST_CASE("Events cross the wire only in order and within their block") {
  const auto cross = [](const Batch& batch) {
    return std::get<Batch>(decode_answer(encode(Answer{"run", 1, 0, batch})).result);
  };
  CHECK(rows_of(cross(one_source(3, {-1, 2}, 1)), "y") == Matrix{{0}, {2}, {0}});
  const auto rows = GENERATE(std::vector<int64_t>{2, 1}, std::vector<int64_t>{1, 1},
                             std::vector<int64_t>{3}, std::vector<int64_t>{-max_count});
  check_error([&] { cross(one_source(3, rows, 1)); }, "out of order or range", Fault::run);
}

}  // namespace
}  // namespace glmfeed::test
