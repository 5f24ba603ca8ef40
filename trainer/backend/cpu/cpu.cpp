#include "trainer/backend/cpu/cpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/serializer.hpp"
#include "trainer/backend/cpu/hogwild.hpp"
#include "trainer/backend/cpu/worker.hpp"

namespace glmfeed::trainer {
namespace {

// Fewer threads share a query whose sums would take more than this, taken together.
constexpr int64_t max_accumulator_bytes = 2 * gibibyte;

// Blocks are dealt to the workers in turn, and the workers' sums are added in order. So the result
// depends on the number of threads, but not on their timing.
class CpuEvaluator final : public Evaluator {
 public:
  CpuEvaluator(int64_t threads, cpu::Kernels kernels)
      : kernels_(kernels), hogwild_(kernels.hogwild, std::max<int64_t>(1, threads)) {
    for (int64_t i = 0; i < threads; ++i) workers_.push_back(std::make_unique<cpu::Worker>());
  }

  [[nodiscard]] std::string description() const override {
    const std::string_view name = kernels_.instruction_set;
    return fmt::format("cpu ({}, {} thread{})", name.starts_with("AVX3") ? "AVX-512" : name,
                       workers_.size(), workers_.size() == 1 ? "" : "s");
  }

  void begin(const Query& query) override {
    for (const auto& worker : workers_) worker->drain();  // A query may have been abandoned.
    own_.reset();
    runs_hogwild_ = query.minibatch.hogwild != nullptr;
    if (runs_hogwild_) return hogwild_.begin(query);
    is_minibatch_ = query.rows == Rows::minibatch;
    query_ = (query.design.has(design::TermKind::history) ? cpu::prepare_for_events
                                                          : cpu::prepare_for_rows)(query, kernels_);
    sums_ = Sums::for_query(query);
    workers_in_use_ =
        std::min(std::max<int64_t>(1, max_accumulator_bytes / (query_->accumulator_bytes() + 1)),
                 std::ssize(workers_));
    blocks_ = batches_ = 0;
  }

  void add(std::shared_ptr<const data::Batch> batch) override {
    ++batches_;
    // Waking a worker would take longer than one small block does.
    const bool is_for_caller = workers_.empty() || (is_minibatch_ && batch->blocks.size() == 1);
    for (const data::Block& block : batch->blocks) {
      if (is_for_caller && !own_) own_ = query_->make_accumulator();
      is_for_caller ? own_->add(batch->schema, block)
                    : workers_[blocks_++ % workers_in_use_]->push({batch, &block, query_});
    }
  }

  void add_minibatch(const data::Minibatch& rows) override {
    runs_hogwild_ ? hogwild_.step_through(rows) : Evaluator::add_minibatch(rows);
  }

  int64_t list_partial_sums(Fields& field) override {
    const auto list_sums = [&](Fields& map, std::unique_ptr<cpu::Accumulator>& sums) {
      bool has_sums = sums != nullptr;
      map("has_sums", has_sums);
      if (has_sums && !sums) sums = query_->make_accumulator();
      if (has_sums) map.include(*sums);
    };
    field("blocks", blocks_);
    field("batches", batches_);
    field("caller", [&](Fields& map) { list_sums(map, own_); });
    field.each("workers", workers_,
               [&](Fields& map, const auto& worker) { list_sums(map, worker->settle()); });
    return batches_;
  }

  Sums finish() override {
    if (runs_hogwild_) return hogwild_.finish();
    if (own_) own_->add_to(sums_);
    for (const auto& worker : workers_) {
      if (const auto accumulator = worker->drain()) accumulator->add_to(sums_);
    }
    return std::move(sums_);
  }

 private:
  cpu::Kernels kernels_;
  std::shared_ptr<const cpu::PreparedQuery> query_;
  Sums sums_;
  int64_t workers_in_use_ = 1;
  int64_t blocks_ = 0;
  int64_t batches_ = 0;
  bool is_minibatch_ = false;
  bool runs_hogwild_ = false;
  std::unique_ptr<cpu::Accumulator> own_;  // The sums of the caller's thread.
  cpu::Hogwild hogwild_;
  std::vector<std::unique_ptr<cpu::Worker>> workers_;
};

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels& kernels : cpu::supported_kernels()) {
    names.emplace_back(kernels.instruction_set);
  }
  return names;
}

std::unique_ptr<Evaluator> make_cpu_evaluator(int64_t threads, size_t instruction_set) {
  return std::make_unique<CpuEvaluator>(threads, cpu::supported_kernels().at(instruction_set));
}

}  // namespace glmfeed::trainer
