#include "trainer/backend/cpu/cpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "base/parallel.hpp"
#include "base/serializer.hpp"
#include "trainer/backend/cpu/accumulator.hpp"
#include "trainer/backend/cpu/hogwild.hpp"

namespace glmfeed::trainer {
namespace {

// Fewer threads share a query whose sums would take more than this, taken together.
constexpr int64_t max_accumulator_bytes = 2 * gibibyte;

// A thread that adds the blocks it is handed, in order, to sums of its own.
class Worker {
 public:
  // `query` may change only while the worker is settled and has no sums.
  Worker(const cpu::PreparedQuery& query, int64_t number) : query_(query), number_(number) {}

  [[nodiscard]] int64_t number() const { return number_; }

  // Waits while the queue is full.
  void push(std::shared_ptr<const data::Batch> batch, std::span<const data::Block> blocks) {
    std::unique_lock lock(mutex_);
    const size_t depth = query_.queue_depth;
    if (pending_ >= depth) work_done_.wait(lock, [&] { return pending_ <= depth / 2; });
    queue_.emplace_back(std::move(batch), blocks);
    ++pending_;
    lock.unlock();
    work_added_.notify_one();
  }

  // Waits until all work is done. The caller may take or change the sums until it pushes again.
  // They are null if there was no work.
  std::unique_ptr<cpu::Accumulator>& settle() {
    std::unique_lock lock(mutex_);
    work_done_.wait(lock, [&] { return pending_ == 0; });
    if (!failure_) return accumulator_;
    accumulator_.reset();
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (work_added_.wait(lock, stop, [&] { return !queue_.empty(); }) &&
           !stop.stop_requested()) {
      auto [batch, blocks] = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      try {
        if (!accumulator_) accumulator_ = query_.make_accumulator(number_);
        accumulator_->add(batch->schema, blocks);
      } catch (...) {
        failure_ = std::current_exception();
      }
      batch.reset();
      lock.lock();
      if (--pending_ == 0 || pending_ == query_.queue_depth / 2) work_done_.notify_one();
    }
  }

  const cpu::PreparedQuery& query_;
  int64_t number_;
  std::mutex mutex_;
  std::condition_variable_any work_added_;
  std::condition_variable work_done_;
  std::deque<std::pair<std::shared_ptr<const data::Batch>, std::span<const data::Block>>> queue_;
  size_t pending_ = 0;  // Queued or being added.
  std::unique_ptr<cpu::Accumulator> accumulator_;
  std::exception_ptr failure_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

// Blocks are dealt to the workers in turn, and the workers' sums are added in order. So the result
// depends on the number of threads, but not on their timing.
class CpuEvaluator final : public Evaluator {
 public:
  CpuEvaluator(int64_t threads, cpu::Kernels kernels)
      : kernels_(kernels), hogwild_(kernels_, std::max<int64_t>(1, threads)) {
    for (int64_t i = 0; i < threads; ++i) workers_.emplace_back(query_, i);
  }

  [[nodiscard]] std::string description() const override {
    const std::string_view name = kernels_.instruction_set;
    return fmt::format("cpu ({}, {} thread{})", name.starts_with("AVX3") ? "AVX-512" : name,
                       workers_.size(), workers_.size() == 1 ? "" : "s");
  }

  // Sorted rows let columns share a fold's Hessian, and waste no work on rows that they leave out.
  // But each fold then starts its own sums, which costs more where those are large.
  [[nodiscard]] bool tells_folds_apart(const Query& query) const override {
    constexpr int64_t wide = 2048;
    if (query.rows == Rows::minibatch || query.design.history() != nullptr) return false;
    const auto is_whole = [](const QueryColumn& column) { return has_hessian(column.wanted); };
    return query.has_working_sets() ||
           (query.design.layout == data::Layout::dense && query.features() >= wide &&
            std::ranges::none_of(query.columns, is_whole));
  }

  void begin(const Query& query) override {
    for (Worker& worker : workers_) worker.settle().reset();  // A query may have been abandoned.
    own_.reset();
    runs_hogwild_ = query.minibatch.hogwild != nullptr;
    if (runs_hogwild_) return hogwild_.begin(query);
    is_minibatch_ = query.rows == Rows::minibatch;
    has_working_sets_ = query.has_working_sets();
    local_ = cpu::LocalBasis::suits(query) ? std::make_unique<cpu::LocalBasis>(query) : nullptr;
    const Query& own = local_ ? local_->query() : query;
    query_ = query.design.has(design::TermKind::history)
                 ? cpu::prepare_for_events(own, local_.get(), kernels_,
                                           is_minibatch_ ? 1 : std::ssize(workers_))
                 : cpu::prepare_for_rows(own, local_.get(), kernels_);
    sums_ = Sums::for_query(query);
    // Pairs of levels are summed in few passes, and set a fit's peak of memory.
    const int64_t budget = max_accumulator_bytes / (query.cross_tables ? 4 : 1);
    workers_in_use_ = std::min(std::max<int64_t>(1, budget / (query_.accumulator_bytes + 1)),
                               std::ssize(workers_));
    blocks_ = batches_ = 0;
  }

  void add(std::shared_ptr<const data::Batch> batch) override {
    ++batches_;
    // Waking a worker would take longer than one small block does.
    const bool is_for_caller = workers_.empty() || (is_minibatch_ && batch->blocks.size() == 1);
    for (std::span<const data::Block> rest = batch->blocks; !rest.empty();) {
      size_t count = 1;
      for (int64_t rows = rest[0].rows; rows < query_.least_rows && count < rest.size();)
        rows += rest[count++].rows;
      const std::span<const data::Block> blocks = rest.first(count);
      rest = rest.subspan(count);
      if (is_for_caller) {
        if (!own_) own_ = query_.make_accumulator(0);
        own_->add(batch->schema, blocks);
      } else if (query_.shares > 1) {
        for (int64_t share = 0; share < query_.shares; ++share) workers_[share].push(batch, blocks);
      } else {
        workers_[blocks_++ % workers_in_use_].push(batch, blocks);
      }
    }
  }

  void add_minibatch(const data::Minibatch& rows) override {
    runs_hogwild_ ? hogwild_.step_through(rows) : Evaluator::add_minibatch(rows);
  }

  int64_t list_partial_sums(Fields& field) override {
    const auto list_sums = [&](Fields& map, std::unique_ptr<cpu::Accumulator>& sums,
                               int64_t share) {
      bool has_sums = sums != nullptr;
      map("has_sums", has_sums);
      if (has_sums && !sums) sums = query_.make_accumulator(share);
      if (has_sums) map.include(*sums);
    };
    field("blocks", blocks_);
    field("batches", batches_);
    field("caller", [&](Fields& map) { list_sums(map, own_, 0); });
    field.each("workers", workers_, [&](Fields& map, Worker& worker) {
      list_sums(map, worker.settle(), worker.number());
    });
    return batches_;
  }

  Sums finish() override {
    if (runs_hogwild_) return hogwild_.finish();
    std::vector<std::unique_ptr<cpu::Accumulator>> parts;
    parts.push_back(std::move(own_));
    for (Worker& worker : workers_) parts.push_back(std::move(worker.settle()));
    std::erase(parts, nullptr);
    if (has_working_sets_) {
      for_each_index(parts.size(), parts.size(), [&](size_t i) { parts[i]->complete(); });
    }
    Sums local = local_ ? Sums::for_query(local_->query()) : Sums();
    // Shares add to different columns.
    for_each_index(parts.size(), query_.shares,
                   [&](size_t i) { parts[i]->add_to(local_ ? local : sums_); });
    if (!local_) return std::move(sums_);
    for_each_index(local.columns.size(), std::max<size_t>(1, workers_.size()),
                   [&](size_t c) { local_->add_restated(local.columns[c], sums_.columns[c]); });
    local.columns = std::move(sums_.columns);
    return local;
  }

 private:
  cpu::Kernels kernels_;
  std::unique_ptr<cpu::LocalBasis> local_;
  cpu::PreparedQuery query_;
  Sums sums_;
  int64_t workers_in_use_ = 1;
  int64_t blocks_ = 0;
  int64_t batches_ = 0;
  bool is_minibatch_ = false;
  bool has_working_sets_ = false;
  bool runs_hogwild_ = false;
  std::unique_ptr<cpu::Accumulator> own_;  // The sums of the caller's thread.
  cpu::Hogwild hogwild_;
  std::deque<Worker> workers_;
};

}  // namespace

std::unique_ptr<Evaluator> make_cpu_evaluator(int64_t threads, size_t instruction_set) {
  return std::make_unique<CpuEvaluator>(threads, cpu::supported_kernels().at(instruction_set));
}

}  // namespace glmfeed::trainer
