#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

TEST_CASE("Synthetic rows depend on the seed, not on the batches") {
  const std::string data = "synthetic:rows=500,cols=19,family=poisson";
  const Loaded whole = load({.paths = {data}});
  const Loaded cut = load({.paths = {data}, .batch_rows = 7});
  CHECK(cut.x == whole.x);
  CHECK(cut.y == whole.y);
  CHECK(load({.paths = {data + ",seed=1"}}).x != whole.x);
}

TEST_CASE("Synthetic features are standard and uncorrelated") {
  const Matrix x = load({.paths = {"synthetic:rows=2e4,cols=2"}}).x;
  std::array<double, 3> means{};
  for (const auto& row : x) {
    means = {means[0] + row[0] / 2e4, means[1] + row[0] * row[0] / 2e4,
             means[2] + row[0] * row[1] / 2e4};
  }
  CHECK(means[0] == Approx(0).margin(0.04));
  CHECK(means[1] == Approx(1).margin(0.05));
  CHECK(means[2] == Approx(0).margin(0.04));
}

TEST_CASE("A bad recipe is refused with the right form") {
  const char* text = GENERATE("synthetic:", "synthetic:rows=5", "synthetic:rows=0,cols=1",
                              "synthetic:rows=1.5,cols=1", "synthetic:rows=1,cols=1,colour=red",
                              "synthetic:rows=1,cols=1,family=x");
  check_error([&] { load({.paths = {text}}); }, "the form is synthetic:rows=N");
}

}  // namespace
}  // namespace glmfeed::test
