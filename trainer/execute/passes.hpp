// Carries queries over the feed to a back end, and keeps the record of the passes.
#pragma once

#include <map>

#include "data/missing_values.hpp"
#include "trainer/execute/meter.hpp"
#include "trainer/execute/parameter_server.hpp"
#include "trainer/model/model.hpp"
#include "trainer/model/targets.hpp"
#include "trainer/query/fold_evaluator.hpp"
#include "trainer/solve/solver.hpp"

namespace glmfeed::trainer {

struct PassOptions {
  uint64_t seed = 0;
  int64_t threads = 1;
  std::string producer_device;
};

// Every batch is checked against the targets before it is used.
class Passes {
 public:
  Passes(Feed& feed, Evaluator& evaluator, Targets& targets, const PassOptions& options,
         RunObserver& observer);

  // Shows the host the batches of a schedule that has so many rows.
  void visit(const Schedule& schedule, int64_t rows,
             const std::function<void(const data::Batch&)>& see);
  void visit_all(const std::function<void(const data::Batch&)>& see);
  // The same as a pass of a search, which `note` tells of.
  void visit_as_pass(const std::string& note, const std::function<void(const data::Batch&)>& see);
  // The same batches, to keep.
  std::vector<std::shared_ptr<const data::Batch>> hold(const Schedule& schedule);
  // Producers work on all of the queries at once. Here, each would take a sweep.
  std::vector<Sums> evaluate_sample(std::span<const Query> queries, int64_t rows);
  std::vector<Sums> evaluate_all(std::span<const Query> queries);
  Sums evaluate_all(const Query& query) { return std::move(evaluate_all({&query, 1})[0]); }

  // These are for a pass that is made elsewhere.
  [[nodiscard]] ParameterServer* server() const { return server_.get(); }
  [[nodiscard]] Evaluator& evaluator() { return evaluator_; }
  std::shared_ptr<const data::Batch> take(const Feed::Sweep::Item& item);
  void show(const Meter& meter);

  // Counts the last sweep as a pass.
  void record(const SolverStatus& status);
  void record_as(std::string note);
  void count_from(int64_t earlier_passes) { earlier_passes_ = earlier_passes; }
  [[nodiscard]] int64_t count() const { return earlier_passes_ + std::ssize(history_); }
  [[nodiscard]] const data::Catalog& catalog() const { return *feed_.catalog(); }

  // These are for checkpoints. A run that resumes another counts that one's time too.
  void start_at(Seconds earlier) { started_ -= earlier; }
  [[nodiscard]] Seconds started() const { return started_; }
  [[nodiscard]] Seconds seconds() const { return now() - started_; }
  void archive(Archive& archive);
  void between_batches(std::function<void()> call) { between_batches_ = std::move(call); }
  // False while the back end works on a query, and after it has failed at that.
  [[nodiscard]] bool is_between_batches() const { return !is_in_back_end_; }
  // The sums of the sweep that is under way, for the first sweep of a later run. Or empty.
  std::string sweep_so_far();
  void resume_sweep(std::string saved) { saved_sweep_ = std::move(saved); }

  [[nodiscard]] const std::vector<PassRecord>& history() const { return history_; }
  // These are known after a query over all rows. Those of weight 0 are among the rows used.
  [[nodiscard]] int64_t rows_used() const { return rows_summed_ + rows_weightless(); }
  [[nodiscard]] int64_t rows_weightless() const;
  [[nodiscard]] double weight() const { return weight_; }

 private:
  void in_back_end(const auto& work);
  void check(const data::Batch& batch);
  void note_weightless(const data::Slice& slice, int64_t rows);
  std::vector<Sums> evaluate(std::span<const Query> queries, const Schedule& schedule,
                             int64_t rows);
  using Count = std::function<void(int64_t rows, int64_t bytes)>;
  Sums evaluate_here(const Query& query, const Schedule& schedule, const Count& count);
  std::vector<Sums> evaluate_on(ParameterServer& server, std::span<const Query> queries,
                                const Schedule& schedule, const Count& count);
  void skip(const Schedule& schedule, int64_t batches, const Count& count);

  Feed& feed_;
  FoldEvaluator evaluator_;
  uint64_t seed_;
  Targets& targets_;
  RunObserver& observer_;
  std::unique_ptr<ParameterServer> server_;
  std::vector<PassRecord> history_;
  int64_t earlier_passes_ = 0;
  Progress progress_;
  double passes_left_ = 4;  // Typical, until the solver can tell.
  int64_t rows_summed_ = 0;
  double weight_ = 0;
  std::map<int64_t, int64_t> weightless_;  // By batch.
  data::MissingColumns missing_columns_;
  bool has_summed_all_ = false;  // In this run, not in one that it resumes.
  Seconds started_;
  std::function<void()> between_batches_;
  bool is_in_back_end_ = false;
  int64_t batches_done_ = 0;  // In the sweep that is under way.
  std::string saved_sweep_;
};

}  // namespace glmfeed::trainer
