#include "trainer/solve/plan.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

Problem dense(int64_t rows, int64_t features, size_t outputs = 1,
              Family family = Family::binomial) {
  return {{family, 1e-6, true},
          rows,
          false,
          static_cast<double>(features),
          std::vector<double>(features),
          std::vector<Output>(outputs)};
}

TEST_CASE("The method follows from the shapes") {
  CHECK(make_plan(dense(1'000'000, 10), Method::automatic).method == Method::newton);
  CHECK(make_plan(dense(1000, 10), Method::automatic).sample_rows == 0);
  const Plan large = make_plan(dense(1'000'000, 500), Method::automatic);
  CHECK(large.method == Method::lbfgs);
  CHECK(large.curvature == Terms::rough_hessian);
  CHECK(large.sample_rows == 50'000);
  CHECK(make_plan(dense(1000, 50'000), Method::automatic).curvature == Terms::diagonal);
}

TEST_CASE("Gaussian outputs share one Hessian's memory") {
  CHECK(make_plan(dense(10'000, 500, 1000), Method::automatic).curvature == Terms::diagonal);
  CHECK(has_hessian(
      make_plan(dense(10'000, 500, 1000, Family::gaussian), Method::automatic).curvature));
}

TEST_CASE("Newton is refused where its Hessian cannot fit") {
  check_error([] { make_plan(dense(1000, 50'000), Method::newton); }, "use --solver lbfgs");
}

}  // namespace
}  // namespace glmfeed::test
