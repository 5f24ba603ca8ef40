// Runs any number of solvers on shared passes: joins their queries, has them answered in one
// sweep, and tells each solver its own sums.
#pragma once

#include "trainer/fit/checkpoint.hpp"
#include "trainer/fit/solver_run.hpp"

namespace glmfeed::trainer {

// A query with the folds that it is summed over, and the receiver of its answer.
struct SumRequest {
  Query query;
  FoldChoice rows;
  std::function<void(const Sums&)> tell;
};

struct DriverOptions {
  std::shared_ptr<const Folds> folds;  // Needed if any solver or request chooses among folds.
  int64_t threads = 1;                 // Solvers that are told their sums at the same time.
  // Divides a sweep's work into as many queries as suit the executor. A checkpoint needs one.
  bool divides_queries = false;
  bool scoring_is_pass = false;           // Treats Rows::scoring as Rows::all.
  bool minibatches_are_filtered = false;  // They hold only the folds of their one solver.
};

// The solvers' problems have the same family, link and centre.
class SolverDriver {
 public:
  explicit SolverDriver(Passes& passes, DriverOptions options = {})
      : passes_(passes), options_(std::move(options)) {}

  // Answers one round of queries, and returns which rows they were about, or nothing if no query
  // was left. The sample goes first, so that every solver can share the next pass, then all rows,
  // then a minibatch. `extra` requests are about all rows, and are dropped in a round of the
  // sample.
  std::optional<Rows> step(std::span<SolverRun* const> runs, std::vector<SumRequest> extra = {});

  // Steps until every solver has stopped, records each pass, and throws the first failure of any.
  // With a checkpoint, it saves after each pass, at intervals within one, and when interrupted.
  void run(std::span<SolverRun> runs, RunObserver& observer, Checkpoint* checkpoint = nullptr);
  // Restores what `run` saved, into solvers that were made in the same way.
  void resume(std::span<SolverRun> runs, const Checkpoint::State& saved);

 private:
  struct Round {
    Rows rows = Rows::minibatch;
    std::vector<SumRequest> requests;  // Empty if nobody asks.
    int64_t bytes = 0;                 // The memory of all the solvers.
  };

  Round gather(std::span<SolverRun* const> runs, std::vector<SumRequest> extra);
  std::vector<Sums> evaluate(Round& round);
  void tell(const Round& round, const std::vector<Sums>& answers) const;
  void save(std::span<SolverRun> runs, Checkpoint& checkpoint);

  Passes& passes_;
  DriverOptions options_;
  int64_t sample_rows_ = 0;  // The largest sample that any solver so far has planned for.
};

// Objectives add up, and the largest gap counts.
SolverStatus total_status(std::span<const SolverRun> runs);

}  // namespace glmfeed::trainer
