#include "trainer/feed/answer_check.hpp"

#include <algorithm>
#include <cmath>

#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {

void check_answer(const wire::Answer& answer, const wire::Task& task, const wire::Job& job) {
  if (std::holds_alternative<wire::Failure>(answer.result)) return;
  if (answer.result.index() != task.index()) throw run_error("an answer is of the wrong type");
  if (const auto* batch = std::get_if<data::Batch>(&answer.result)) {
    if (batch->slice != std::get<data::Slice>(task))
      throw run_error("a batch is not the leased one");
    if (!job.manifest || batch->schema != job.manifest->schema) {
      throw run_error("a batch's tensors are not the manifest's");
    }
  }
  if (const auto* totals = std::get_if<wire::Totals>(&answer.result)) {
    const auto& asked = std::get<wire::SumTask>(task);
    const auto is_part = [&](const data::FoldSize& fold) {
      return fold.rows >= 0 && fold.rows <= totals->rows && fold.weight >= 0;
    };
    if (totals->rows + totals->weightless > asked.slice.rows || !(totals->weight >= 0) ||
        std::ssize(totals->losses) != asked.columns ||
        std::ssize(totals->reaches) != asked.columns || std::ssize(totals->folds) != asked.folds ||
        !std::ranges::all_of(totals->folds, is_part)) {
      throw run_error("the sums are not those of the leased rows and query");
    }
    wire::check_vector(totals->frames, asked.length);
  }
}

std::string task_name(const wire::Task& task) {
  if (const auto* slice = std::get_if<data::Slice>(&task))
    return fmt::format("batch {}", slice->batch);
  if (const auto* sums = std::get_if<wire::SumTask>(&task))
    return fmt::format("the sums of batch {}", sums->slice.batch);
  if (std::holds_alternative<wire::FilePart>(task)) return "the digest of a file";
  return std::holds_alternative<wire::Describe>(task) ? "the manifest" : "the index of the text";
}

}  // namespace glmfeed::trainer
