#include "wire/vector_frames.hpp"

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("A vector comes back from its frames, however it is cut into parts") {
  const double density = GENERATE(0.0, 0.001, 0.66, 1.0);
  const std::vector<double> values = random_matrix(1, 300'000, 3, density)[0];
  wire::VectorWriter writer;
  writer.add(std::span(values).first(131'071));
  writer.add(std::span(values).subspan(131'071));
  const std::vector<Bytes> frames = std::move(writer).finish();
  CHECK(frames.size() == 3);
  CHECK(wire::size_of(frames) <=
        std::min<int64_t>(8 * 300'000, 12 * (300'000 - std::ranges::count(values, 0.0))));
  wire::check_vector(frames, 300'000);
  std::vector<double> sum(values.size());
  const std::span all(sum);
  wire::add_vector(frames, std::vector{all.first(7), all.first(0), all.subspan(7, 200'000),
                                       all.subspan(200'007)});
  CHECK(sum == values);
}

TEST_CASE("Frames that are not those of the vector are refused") {
  wire::VectorWriter writer;
  writer.add(10, std::vector<int64_t>{2, 9}, std::vector{1.0, 2.0});
  const std::vector<Bytes> frames = std::move(writer).finish();
  wire::check_vector(frames, 10);
  check_error([&] { wire::check_vector(frames, 9); }, "out of order or range", Fault::run);
  check_error([&] { wire::check_vector(frames, 2); }, "has 24 bytes", Fault::run);
  check_error([&] { wire::check_vector(frames, 200'000); }, "in 1 frames", Fault::run);
}

}  // namespace
}  // namespace glmfeed::test
