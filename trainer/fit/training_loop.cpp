#include "trainer/fit/training_loop.hpp"

#include "trainer/query/archive.hpp"

namespace glmfeed::trainer {

void TrainingLoop::archive(Archive& archive) const {
  archive(solver, passes);
  if (minibatches != nullptr) archive(*minibatches);
}

void TrainingLoop::save() const {
  Archive run;
  archive(run);
  checkpoint->write({passes.seconds(), run.take_bytes(), passes.sweep_so_far()});
}

Sums TrainingLoop::answer(const Query& query) const {
  if (query.rows == Rows::minibatch) return minibatches->evaluate(query);
  if (minibatches != nullptr) minibatches->forget_unanswered();
  if (query.rows != Rows::sample) return passes.evaluate_all(query);
  return passes.evaluate_sample({&query, 1}, sample_rows)[0];
}

// A signal or the loss of all producers comes between two batches, and costs nothing. Bad input
// would only stop the next run too.
Sums TrainingLoop::answer_or_save(const Query& query) const {
  try {
    return answer(query);
  } catch (const std::exception& stop) {
    const auto* error = dynamic_cast<const Error*>(&stop);
    if (checkpoint != nullptr && passes.is_between_batches() &&
        (error == nullptr || error->fault() == Fault::run)) {
      save();
      observer.log(
          fmt::format("saved to {}, from which the same command resumes", checkpoint->path()));
    }
    throw;
  }
}

void TrainingLoop::run(const std::optional<Checkpoint::State>& earlier) const {
  if (earlier) {
    Archive saved(earlier->run);
    archive(saved);
    passes.resume_sweep(earlier->sweep);
  }
  passes.between_batches([this] {
    if (checkpoint != nullptr && checkpoint->is_due()) save();
  });
  while (const std::optional<Query> query = solver.ask()) {
    if (query->rows == Rows::all && std::ssize(passes.history()) >= max_passes) break;
    solver.tell(answer_or_save(*query));
    const bool ends_pass = query->rows == Rows::all || query->ends_pass;
    if (ends_pass) passes.record(solver.status());
    if (checkpoint != nullptr && (ends_pass || checkpoint->is_due())) save();
  }
  passes.between_batches({});
  if (minibatches != nullptr && minibatches->is_within_pass()) passes.record(solver.status());
}

}  // namespace glmfeed::trainer
