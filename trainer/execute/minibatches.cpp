#include "trainer/execute/minibatches.hpp"

#include "trainer/query/archive.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {
namespace {

// On producers, each batch of a window is a lease for every update.
constexpr int64_t usual_width = 16;

int64_t choose_width(const Feed& feed) {
  if (feed.placement() == Placement::producer) return usual_width;
  const int64_t bytes = std::max<int64_t>(1, feed.catalog()->largest_batch_bytes());
  return std::clamp<int64_t>(
      std::max(32 * mebibyte / bytes, std::min(256 * mebibyte / bytes, usual_width)), 4, 1024);
}

int64_t choose_grain(const data::Catalog& catalog, const StochasticSettings& settings) {
  // Each run of bins brings its own history, so a minibatch has few.
  if (catalog.manifest().is_recording()) return std::max<int64_t>(1, settings.minibatch / 32);
  // Hogwild waits for memory, unless the rows fit in the processor's cache.
  return settings.method == Method::hogwild && catalog.manifest().bytes() > 16 * mebibyte ? 8 : 1;
}

}  // namespace

Minibatches::Minibatches(Feed& feed, Passes& passes, const StochasticSettings& settings,
                         Prepare prepare)
    : feed_(feed),
      passes_(passes),
      prepare_(std::move(prepare)),
      shuffle_(feed.catalog(), choose_width(feed), settings.minibatch,
               choose_grain(*feed.catalog(), settings), settings.seed),
      staleness_(std::min(settings.options.staleness, shuffle_.minibatches() / 2)) {}

void Minibatches::read_ahead(size_t batches) {
  while (ahead_.size() < batches) {
    const Feed::Sweep::Item item = sweep_->next();
    meter_.add(0, item.fresh ? item.batch->bytes() : 0);
    ahead_.push_back(prepare_ ? prepare_(passes_.take(item)) : passes_.take(item));
  }
}

void Minibatches::archive(Archive& archive) {
  archive(pass_, done_, unanswered_);
  is_restored_ = is_restored_ || archive.is_loading();
}

void Minibatches::seek(int64_t pass, int64_t minibatch) {
  std::tie(pass_, done_) = std::pair{pass, minibatch};
  meter_ = Meter(feed_.catalog()->rows());
  int64_t batches_before = 0;
  for (window_number_ = 0; minibatch > 0; ++window_number_) {
    const Shuffle::Window window = shuffle_.window(pass_, window_number_);
    if (minibatch < window.share.parts) break;
    minibatch -= window.share.parts;
    batches_before += std::ssize(window.batches);
  }
  sweep_ = std::make_unique<Feed::Sweep>(feed_, shuffle_.schedule(pass_).from(batches_before));
  next_window();
  window_.share.part = minibatch;
}

void Minibatches::next_window() {
  window_ = shuffle_.window(pass_, window_number_++);
  if (passes_.server() != nullptr) return;
  row_shuffle_.reset();
  read_ahead(window_.batches.size());
  row_shuffle_ = std::make_shared<data::RowShuffle>(std::exchange(ahead_, {}), window_.share,
                                                    feed_.catalog()->manifest().basis.lags);
  const bool is_last = window_number_ == shuffle_.windows();
  next_width_ = is_last ? 0 : shuffle_.window(pass_, window_number_).batches.size();
}

Sums Minibatches::evaluate_here(const Query& query) {
  Evaluator& evaluator = passes_.evaluator();
  evaluator.begin(query);
  evaluator.add_minibatch({row_shuffle_, window_.share.part});
  read_ahead(next_width_ * (window_.share.part + 1) / window_.share.parts);
  return evaluator.finish();
}

// Each batch is shuffled by itself, and starts at another of its parts, since their sizes differ.
void Minibatches::submit(ParameterServer& server, const Query& query) {
  const auto task = [window = window_, catalog = feed_.catalog()](int64_t i) {
    data::Share share = window.share;
    share.seed += i;
    share.part = (share.part + i) % share.parts;
    return wire::SumTask{catalog->whole(window.batches[i]), share};
  };
  server.submit(query, {std::ssize(window_.batches), task});
}

Sums Minibatches::evaluate_on(ParameterServer& server, const Query& query) {
  submit(server, query);
  Sums sums;
  if (server.pending() > staleness_) {
    sums = server.collect([&](const wire::SumTask& /*task*/, const wire::Totals& totals) {
      meter_.add(0, wire::size_of(totals.frames));
    });
  }
  if (staleness_ == 0) return sums;
  unanswered_.emplace_back();
  for (const QueryColumn& column : query.columns) unanswered_.back().push_back(column.coefficients);
  if (std::ssize(unanswered_) > server.pending()) unanswered_.pop_front();
  return sums;
}

void Minibatches::find_place() {
  if (done_ == 0) return seek(pass_, 0);
  if (window_.share.part == window_.share.parts) next_window();
}

void Minibatches::advance() {
  ++window_.share.part;
  if (++done_ == in_pass()) std::tie(pass_, done_) = std::pair{pass_ + 1, 0};
}

// The queries that were on their way differ from the current one only in their weights.
void Minibatches::catch_up(Query query) {
  const int64_t first = pass_ * in_pass() + done_ - std::ssize(unanswered_);
  seek(first / in_pass(), first % in_pass());
  for (const std::vector<std::vector<double>>& coefficients : unanswered_) {
    for (size_t c = 0; c < coefficients.size(); ++c)
      query.columns.at(c).coefficients = coefficients[c];
    submit(*passes_.server(), query);
    advance();
    find_place();
  }
  is_restored_ = false;
}

Sums Minibatches::evaluate(const Query& query) {
  is_restored_ ? catch_up(query) : find_place();
  ParameterServer* server = passes_.server();
  Sums sums = server == nullptr ? evaluate_here(query) : evaluate_on(*server, query);
  const double share = static_cast<double>(done_ + 1) / static_cast<double>(in_pass());
  meter_.add(std::llround(share * static_cast<double>(feed_.catalog()->rows())) - meter_.rows(), 0);
  passes_.show(meter_);
  advance();
  return sums;
}

}  // namespace glmfeed::trainer
