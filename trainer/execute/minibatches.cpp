#include "trainer/execute/minibatches.hpp"

#include <cmath>

#include "base/serializer.hpp"

namespace glmfeed::trainer {
namespace {

// The number of consecutive rows that a shuffle keeps together.
int64_t choose_grain(const data::Catalog& catalog, const StochasticSettings& settings) {
  // Each run of bins brings its own history, so a minibatch has few runs.
  if (catalog.manifest().is_recording()) return std::max<int64_t>(1, settings.minibatch / 32);
  // Hogwild is bound by memory latency, unless the rows fit in the processor's cache.
  return settings.method == Method::hogwild && catalog.manifest().bytes() > 16 * mebibyte ? 8 : 1;
}

}  // namespace

Minibatches::Minibatches(const Feed& feed, int64_t width, const StochasticSettings& settings)
    : shuffle_(feed.catalog(), width, settings.minibatch, choose_grain(*feed.catalog(), settings),
               settings.seed),
      rows_(feed.catalog()->rows()),
      staleness_(std::min(settings.options.staleness, shuffle_.minibatches() / 2)) {}

void Minibatches::list_fields(Fields& field) {
  field("pass", pass_);
  field("done", done_);
  field("unanswered", unanswered_);
  must_catch_up_ = must_catch_up_ || field.is_loading();
}

void Minibatches::seek(int64_t pass, int64_t minibatch) {
  std::tie(pass_, done_) = std::pair{pass, minibatch};
  meter_ = Meter(rows_);
  int64_t batches_before = 0;
  for (window_number_ = 0; minibatch > 0; ++window_number_) {
    const Shuffle::Window window = shuffle_.window(pass_, window_number_);
    if (minibatch < window.share.parts) break;
    minibatch -= window.share.parts;
    batches_before += std::ssize(window.batches);
  }
  start_reading(shuffle_.schedule(pass_).from(batches_before));
  next_window();
  window_.share.part = minibatch;
}

void Minibatches::next_window() {
  window_ = shuffle_.window(pass_, window_number_++);
  open_window();
}

size_t Minibatches::next_window_width() const {
  const bool is_last = window_number_ == shuffle_.windows();
  return is_last ? 0 : shuffle_.window(pass_, window_number_).batches.size();
}

void Minibatches::find_place() {
  if (done_ == 0) return seek(pass_, 0);
  if (window_.share.part == window_.share.parts) next_window();
}

void Minibatches::advance() {
  ++window_.share.part;
  if (++done_ == in_pass()) std::tie(pass_, done_) = std::pair{pass_ + 1, 0};
}

// The queries that were in flight differ from the current one only in their coefficients.
void Minibatches::catch_up(Query query) {
  const int64_t first = pass_ * in_pass() + done_ - std::ssize(unanswered_);
  seek(first / in_pass(), first % in_pass());
  for (const std::vector<std::vector<double>>& coefficients : unanswered_) {
    for (size_t c = 0; c < coefficients.size(); ++c)
      query.columns.at(c).coefficients = coefficients[c];
    submit(query);
    advance();
    find_place();
  }
  must_catch_up_ = false;
}

Sums Minibatches::evaluate(const Query& query, const std::function<void(const Meter&)>& show) {
  must_catch_up_ ? catch_up(query) : find_place();
  Sums sums = sum(query);
  const double share = static_cast<double>(done_ + 1) / static_cast<double>(in_pass());
  meter_.add(std::llround(share * static_cast<double>(rows_)) - meter_.rows(), 0);
  show(meter_);
  advance();
  return sums;
}

}  // namespace glmfeed::trainer
