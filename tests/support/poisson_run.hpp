// A small Poisson problem on an open feed, with its producers as threads of this process.
#pragma once

#include "api/local_producers.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/fit/problem_builder.hpp"

namespace glmfeed::test {

struct PoissonRun {
  struct Interrupt : std::exception {};

  // Stands in for a signal that comes after a given number of batches.
  struct Observer : trainer::RunObserver {
    void progress(const trainer::Progress& /*progress*/) override {
      if (--batches_left == 0) throw Interrupt();
    }
    int64_t batches_left = 0;  // 0: never.
  };

  static data::Dataset dataset() {
    return {.paths = {"synthetic:rows=1000,cols=6,family=poisson"}, .batch_rows = 100};
  }

  explicit PoissonRun(trainer::Placement placement)
      : feed(context, {.address = {wire::Scheme::inproc, "feed"}, .compute = placement}, dataset(),
             observer),
        producers(
            api::start_producer_threads(context, feed.address(), producer::Root::unconfined(), 2)) {
    feed.open();
    builder = std::make_unique<trainer::ProblemBuilder>(feed, *evaluator, options, observer);
    problem = builder->make_problem(options.spec);
  }

  [[nodiscard]] trainer::Passes& passes() const { return builder->passes(); }

  wire::Context context;
  Observer observer;
  trainer::Feed feed;
  std::unique_ptr<api::LocalProducers> producers;
  std::unique_ptr<trainer::Evaluator> evaluator = trainer::make_cpu_evaluator(0);
  trainer::FitOptions options{.spec = {trainer::Family::poisson}};
  std::unique_ptr<trainer::ProblemBuilder> builder;
  trainer::Problem problem;
};

}  // namespace glmfeed::test
