#include "trainer/execute/passes.hpp"

#include "trainer/model/archived.hpp"
#include "trainer/query/back_end_replaced.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {

Passes::Passes(Feed& feed, Evaluator& evaluator, Targets& targets, const PassOptions& options,
               RunObserver& observer)
    : feed_(feed),
      evaluator_(evaluator, *feed.catalog(), options.threads),
      seed_(options.seed),
      targets_(targets),
      observer_(observer),
      started_(feed.started()) {
  if (feed.placement() == Placement::producer) {
    server_ = std::make_unique<ParameterServer>(feed, targets, options.producer_device);
  }
}

void Passes::check(const data::Batch& batch) {
  targets_.check(batch);
  note_weightless(batch.slice, batch.weightless);
  missing_columns_.add(batch.missing_columns);
}

void Passes::note_weightless(const data::Slice& slice, int64_t rows) {
  if (rows > 0 && slice == feed_.catalog()->whole(slice.batch)) weightless_[slice.batch] = rows;
}

int64_t Passes::rows_weightless() const {
  int64_t total = 0;
  for (const auto& [batch, rows] : weightless_) total += rows;
  return total;
}

void Passes::visit(const Schedule& schedule, int64_t rows,
                   const std::function<void(const data::Batch&)>& see) {
  Meter meter(rows);
  Progress shown = progress_;
  shown.pass = history_.empty() ? 0 : count() + 1;
  feed_.sweep(schedule, [&](const std::shared_ptr<const data::Batch>& batch, bool fresh) {
    check(*batch);
    see(*batch);
    meter.add(*batch, fresh);
    observer_.progress(progress_ = meter.measure(shown, 0));
    return true;
  });
}

void Passes::visit_all(const std::function<void(const data::Batch&)>& see) {
  visit(all_batches(feed_.catalog()), feed_.catalog()->rows(), see);
}

void Passes::visit_as_pass(const std::string& note,
                           const std::function<void(const data::Batch&)>& see) {
  visit_all(see);
  progress_.pass = count() + 1;
  record_as(note);
}

std::shared_ptr<const data::Batch> Passes::take(const Feed::Sweep::Item& item) {
  if (item.fresh || history_.empty()) check(*item.batch);
  return feed_.detach(item);
}

std::vector<std::shared_ptr<const data::Batch>> Passes::hold(const Schedule& schedule) {
  std::vector<std::shared_ptr<const data::Batch>> batches;
  for (Feed::Sweep sweep(feed_, schedule); !sweep.is_done();) batches.push_back(take(sweep.next()));
  return batches;
}

void Passes::show(const Meter& meter) {
  progress_.pass = count() + 1;
  observer_.progress(progress_ = meter.measure(progress_, passes_left_ - 1));
}

void Passes::archive(Archive& archive) {
  archive(history_, passes_left_, rows_summed_, weight_, weightless_, progress_.objective,
          progress_.relative_gap);
}

// If `work` throws, the mark stays: the back end's sums are then not fit to be saved.
void Passes::in_back_end(const auto& work) {
  is_in_back_end_ = true;
  work();
  is_in_back_end_ = false;
}

std::string Passes::sweep_so_far() {
  if (batches_done_ == 0) return saved_sweep_;
  Archive archive;
  in_back_end([&] {
    if (server_) return archive(batches_done_, server_->sums_so_far());
    evaluator_.archive(archive);
  });
  return archive.take_bytes();
}

void Passes::skip(const Schedule& schedule, int64_t batches, const Count& count) {
  for (batches_done_ = 0; batches_done_ < batches; ++batches_done_)
    count(schedule.slice(batches_done_).rows, 0);
}

Sums Passes::evaluate_here(const Query& query, const Schedule& schedule, const Count& count) {
  in_back_end([&] {
    evaluator_.begin(query);
    const std::string saved = std::exchange(saved_sweep_, {});
    Archive archive(saved);
    skip(schedule, saved.empty() ? 0 : evaluator_.archive(archive), count);
  });
  const auto step = [&](const auto& add, int64_t rows, int64_t bytes) {
    in_back_end(add);
    ++batches_done_;
    count(rows, bytes);
    if (between_batches_) between_batches_();
  };
  const auto add = [&](std::shared_ptr<const data::Batch> batch, bool fresh) {
    // The first pass checks all. After it, only a batch that was made anew could differ.
    if (fresh || history_.empty()) check(*batch);
    step([&] { evaluator_.add(std::move(batch)); }, batch->slice.rows, fresh ? batch->bytes() : 0);
    return true;
  };
  const auto add_held = [&](const data::Slice& slice) {
    step([&] { evaluator_.add_held(slice); }, slice.rows, 0);
  };
  feed_.sweep(schedule.from(batches_done_), add,
              {[&](const data::Slice& slice) { return evaluator_.holds(slice); }, add_held});
  batches_done_ = 0;
  Sums sums;
  in_back_end([&] { sums = evaluator_.finish(); });
  return sums;
}

std::vector<Sums> Passes::evaluate_on(ParameterServer& server, std::span<const Query> queries,
                                      const Schedule& schedule, const Count& count) {
  const auto hear = [&](const wire::SumTask& task, const wire::Totals& totals) {
    note_weightless(task.slice, totals.weightless);
    missing_columns_.add(totals.missing_columns);
    ++batches_done_;
    count(task.slice.rows, wire::size_of(totals.frames));
    if (between_batches_) between_batches_();
  };
  std::vector<Sums> sums(1);
  if (const std::string saved = std::exchange(saved_sweep_, {}); saved.empty()) {
    sums = server.evaluate(queries, schedule, hear);
  } else {
    int64_t done = 0;
    Archive{saved}(done, sums[0]);
    skip(schedule, done, count);
    sums[0] = server.resume(queries[0], schedule.from(done), std::move(sums[0]), hear);
  }
  batches_done_ = 0;
  return sums;
}

std::vector<Sums> Passes::evaluate(std::span<const Query> queries, const Schedule& schedule,
                                   int64_t rows) {
  Meter meter(rows * std::ssize(queries));
  Progress shown = progress_;
  shown.pass = queries[0].rows == Rows::all ? count() + 1 : 0;
  shown.is_scoring = queries[0].rows == Rows::scoring;
  const auto note = [&](int64_t more_rows, int64_t bytes) {
    meter.add(more_rows, bytes);
    observer_.progress(meter.measure(shown, passes_left_ - 1));
  };
  std::vector<Sums> sums;
  if (server_) sums = evaluate_on(*server_, queries, schedule, note);
  while (sums.size() < queries.size()) {
    const Meter before = meter;
    try {
      sums.push_back(evaluate_here(queries[sums.size()], schedule, note));
    } catch (const BackEndReplaced&) {  // The sweep is made again.
      meter = before;
      saved_sweep_.clear();
    }
  }
  if (!shown.is_scoring) progress_ = meter.measure(shown, 0);
  return sums;
}

std::vector<Sums> Passes::evaluate_sample(std::span<const Query> queries, int64_t rows) {
  constexpr int64_t runs = 128;
  return evaluate(queries, scattered_sample(feed_.catalog(), rows, runs, seed_ + 1), rows);
}

std::vector<Sums> Passes::evaluate_all(std::span<const Query> queries) {
  const int64_t rows = feed_.catalog()->rows();
  std::vector<Sums> sums = evaluate(queries, all_batches(feed_.catalog()), rows);
  const bool is_first = !std::exchange(has_summed_all_, true);
  rows_summed_ = sums[0].rows;
  weight_ = sums[0].weight;
  if (is_first && rows_used() < rows) {
    observer_.warn(
        fmt::format("{} of {} rows have {} and are dropped; [[missing=error]] names the first",
                    rows - rows_used(), rows, missing_columns_.phrase()));
  }
  return sums;
}

void Passes::record_as(std::string note) {
  progress_.note = std::move(note);
  record({});
}

void Passes::record(const SolverStatus& status) {
  history_.push_back({status.objective, seconds(), progress_.rows_per_second,
                      progress_.bytes_per_second, status.scores});
  progress_.scores = status.scores;
  passes_left_ = std::max(status.passes_left, 1.0);
  progress_.objective = status.objective;
  progress_.relative_gap.reset();
  if (std::isfinite(status.relative_gap)) progress_.relative_gap = status.relative_gap;
  observer_.pass_done(progress_);
}

}  // namespace glmfeed::trainer
