// The executor that sends queries to the producers, which return sums instead of rows. Answers are
// added in the order of their tasks, whichever producer gave them and when.
#include <deque>

#include "base/serializer.hpp"
#include "trainer/execute/executor.hpp"
#include "trainer/query/query_codec.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {
namespace {

// A lease is one query on one batch. With this many in a pass, every producer finds work.
constexpr int64_t least_leases = 32;
// Counts all the memory of the solvers behind a query, of which the sums are a part.
constexpr int64_t most_bytes_in_lease = 256 * mebibyte;

class RemoteExecutor final : public Executor {
 public:
  RemoteExecutor(BatchChecker& checker, std::string device)
      : checker_(checker), feed_(checker.feed), device_(std::move(device)) {}

  std::vector<Sums> evaluate(std::span<const Query> queries, const Schedule& schedule, Meter& meter,
                             const std::function<void()>& after_batch) override {
    pending_.clear();
    int64_t done = 0;
    Sums partial;
    load_sweep([&](Fields& field) {
      field("batches", done);
      field.raw("sums", partial);
    });
    for (const Query& query : queries) submit(query, schedule.from(done));
    if (!std::exchange(saved_sweep_, {}).empty()) pending_.front().sums = std::move(partial);
    skip(schedule, done, meter);
    std::vector<Sums> sums;
    while (!pending_.empty()) {
      sums.push_back(collect([&](const data::Slice& slice, const wire::Totals& totals) {
        checker_.note_weightless(slice, totals.weightless);
        checker_.missing_columns.add(totals.missing_columns);
        ++batches_done_;
        meter.add(slice.rows, wire::size_of(totals.frames));
        after_batch();
      }));
    }
    batches_done_ = 0;
    return sums;
  }

  std::unique_ptr<Minibatches> make_minibatches(const StochasticSettings& settings,
                                                Minibatches::Prepare prepare) override;

  [[nodiscard]] int64_t best_query_count(Rows rows, int64_t bytes) const override {
    if (rows == Rows::minibatch) return 1;
    return std::max(1 + bytes / most_bytes_in_lease,
                    rows == Rows::all ? least_leases / feed_.catalog()->batches() : 1);
  }

  // No sweep of the feed may come between a query and its answer. With a share, each batch is
  // shuffled by itself. Its parts differ in size, so each starts at a different one.
  void submit(const Query& query, const Schedule& schedule, std::optional<data::Share> share = {}) {
    const std::shared_ptr<const wire::Broadcast> description = description_of(query);
    const auto coefficients = std::make_shared<wire::Broadcast>(
        wire::Broadcast{feed_.new_broadcast_id(), coefficient_frames(query)});
    Sums sums = Sums::for_query(query);
    wire::SumTask common{{}, share, description->id, coefficients->id, std::ssize(query.columns)};
    common.folds = std::ssize(sums.folds);
    for (const std::span<double> vector : sums.vectors()) common.length += std::ssize(vector);
    const auto task = [common, slice = schedule.slice](int64_t i) {
      wire::SumTask own = common;
      own.slice = slice(i);
      if (own.share) {
        own.share->seed += i;
        own.share->part = (own.share->part + i) % own.share->parts;
      }
      return own;
    };
    if (pending_.empty()) feed_.start_sums();
    feed_.add_sums({schedule.size, task, {description, coefficients}});
    pending_.push_back({schedule, std::move(sums)});
  }

  [[nodiscard]] int64_t pending() const { return std::ssize(pending_); }

  // The answer to the oldest pending query.
  Sums collect(const std::function<void(const data::Slice&, const wire::Totals&)>& on_answer) {
    Pending& oldest = pending_.front();
    for (int64_t number = 0; number < oldest.schedule.size; ++number) {
      const data::Slice slice = oldest.schedule.slice(number);
      const wire::Totals totals = feed_.next_sums(slice);
      add_totals(totals, oldest.sums);
      if (totals.has_proportions) checker_.targets.note_proportions();
      on_answer(slice, totals);
    }
    Sums sums = std::move(oldest.sums);
    pending_.pop_front();
    return sums;
  }

 private:
  struct Pending {
    Schedule schedule;
    Sums sums;
  };

  // A query without its coefficients, and the vectors that went into the broadcast.
  struct Description {
    std::shared_ptr<const wire::Broadcast> broadcast;
    std::vector<double> centre;
    std::shared_ptr<const std::vector<double>> units;
  };

  std::string partial_sums() override {
    return Fields::save([&](Fields& field) {
      field("batches", batches_done_);
      field.raw("sums", pending_.front().sums);
    });
  }

  // Reuses the last broadcast if it still holds.
  std::shared_ptr<const wire::Broadcast> description_of(const Query& query) {
    const Targets& targets = checker_.targets;
    const Bytes text = describe(query, {device_, targets.codings(), targets.classes()});
    const auto units = query.minibatch.sparsity ? query.minibatch.units : nullptr;
    Description& last = query.minibatch.sparsity ? sparsified_ : whole_;
    if (!last.broadcast || last.broadcast->frames[0].text() != text.text() ||
        last.centre != query.centre || last.units != units) {
      std::vector<Bytes> frames = vectors_of(query);
      frames.insert(frames.begin(), text);
      last = {std::make_shared<wire::Broadcast>(
                  wire::Broadcast{feed_.new_broadcast_id(), std::move(frames)}),
              query.centre, units};
    }
    return last.broadcast;
  }

  BatchChecker& checker_;
  Feed& feed_;
  std::string device_;
  std::deque<Pending> pending_;
  Description whole_;
  // Kept apart, since a producer keeps its top-k memory only while this broadcast stays the same.
  Description sparsified_;
};

// The window does not widen for small batches, since each of them is a lease in every update.
class RemoteMinibatches final : public Minibatches {
 public:
  RemoteMinibatches(RemoteExecutor& executor, const Feed& feed, const StochasticSettings& settings)
      : Minibatches(feed, usual_width, settings), executor_(executor) {}

 private:
  void submit(const Query& query) override {
    executor_.submit(query, shuffle_.schedule(window_), window_.share);
  }

  Sums sum(const Query& query) override {
    submit(query);
    Sums sums;
    if (executor_.pending() > staleness()) {
      sums = executor_.collect([&](const data::Slice& /*slice*/, const wire::Totals& totals) {
        meter_.add(0, wire::size_of(totals.frames));
      });
    }
    if (staleness() == 0) return sums;
    auto& coefficients = unanswered_.emplace_back();
    for (const QueryColumn& column : query.columns) coefficients.push_back(column.coefficients);
    if (std::ssize(unanswered_) > executor_.pending()) unanswered_.pop_front();
    return sums;
  }

  RemoteExecutor& executor_;
};

std::unique_ptr<Minibatches> RemoteExecutor::make_minibatches(const StochasticSettings& settings,
                                                              Minibatches::Prepare /*prepare*/) {
  return std::make_unique<RemoteMinibatches>(*this, feed_, settings);
}

}  // namespace

std::unique_ptr<Executor> make_remote_executor(BatchChecker& checker, std::string device) {
  return std::make_unique<RemoteExecutor>(checker, std::move(device));
}

}  // namespace glmfeed::trainer
