// Answers a solver's queries until it stops, and keeps its checkpoint.
#pragma once

#include "trainer/execute/minibatches.hpp"
#include "trainer/fit/checkpoint.hpp"

namespace glmfeed::trainer {

struct TrainingLoop {
  // Goes on from `earlier`, if there is that.
  void run(const std::optional<Checkpoint::State>& earlier) const;

  Solver& solver;
  Passes& passes;
  RunObserver& observer;
  Minibatches* minibatches = nullptr;  // For a stochastic solver.
  Checkpoint* checkpoint = nullptr;
  int64_t sample_rows = 0;
  int64_t max_passes = 0;

 private:
  void archive(Archive& archive) const;
  void save() const;
  [[nodiscard]] Sums answer(const Query& query) const;
  [[nodiscard]] Sums answer_or_save(const Query& query) const;
};

}  // namespace glmfeed::trainer
