#include "trainer/feed/feed.hpp"

#include <algorithm>
#include <utility>

#include "base/machine.hpp"
#include "data/data_digest.hpp"
#include "trainer/feed/indexer.hpp"
#include "trainer/feed/prefetch.hpp"

namespace glmfeed::trainer {
namespace {

constexpr Seconds poll_interval = 0.05;

int64_t choose_cache_bytes(const FeedOptions& options) {
  constexpr int64_t reserve = 64 * mebibyte;
  return options.cache_bytes.value_or(std::max<int64_t>(0, usable_memory_bytes() / 2 - reserve));
}

int64_t own_cache_bytes(const FeedOptions& options) {
  return options.compute == Placement::trainer ? choose_cache_bytes(options) : 0;
}

// Producers that are started here share this machine's memory.
std::optional<int64_t> producer_cache_bytes(const FeedOptions& options) {
  return options.remote ? options.cache_bytes : choose_cache_bytes(options) / options.min_producers;
}

}  // namespace

Feed::Feed(const wire::Context& context, const FeedOptions& options, data::Dataset dataset,
           FeedObserver& observer)
    : options_(options),
      dataset_(std::move(dataset)),
      observer_(observer),
      usable_bytes_(usable_memory_bytes()),
      cache_(own_cache_bytes(options)),
      hash_policy_(options.use, options.remote, own_cache_bytes(options)) {
  // Leases bound the memory, so the high-water mark only needs to stay out of their way.
  const int64_t mark = options.prefetch > 0 ? options.prefetch : 1024;
  Listener listener =
      Listener::open(context, options.address, mark, options.keys, options.insecure);
  address_ = listener.address;
  exchange_ = std::make_unique<Exchange>(
      std::move(listener),
      Exchange::Settings{options.remote, mark, options.sharing, options.compression,
                         options.checksum, options.compute == Placement::producer,
                         producer_cache_bytes(options), options.resumes ? options.wait : 0},
      job_update(std::nullopt));
}

Exchange::JobUpdate Feed::job_update(std::optional<data::Manifest> manifest) const {
  const int64_t bytes = catalog_ ? catalog_->largest_batch_bytes() : dataset_.batch_bytes;
  const int64_t group = catalog_ ? catalog_->largest_group() : 1;
  // Pages that are never written cost nothing, so a slot has ample room for uneven sparse rows.
  const bool is_even = manifest && manifest->sparse_values == 0;
  return {dataset_, std::move(manifest),
          choose_prefetch(options_.prefetch, bytes, group, usable_bytes_),
          catalog_ ? bytes + (is_even ? bytes / 64 : bytes) + kibibyte : 0};
}

std::string Feed::producer_command(const std::string& endpoint) const {
  if (std::ranges::count(dataset_.paths, data::external_name) > 0) {
    return fmt::format("glmfeed.serve(make_batch, batches=N, connect=\"{}\"{})", endpoint,
                       options_.keys ? ", keys=DIR" : "");
  }
  return fmt::format("glmfeed produce [[produce.connect={}]]{}", endpoint,
                     options_.keys ? " [[produce.keys=DIR]]" : "");
}

FeedStats Feed::stats() const {
  FeedStats stats = exchange_->stats();
  stats.absent_chunks = absent_chunks_;
  stats.starved = starved_;
  return stats;
}

void Feed::pass_on_events() {
  for (const auto& [line, is_fault] : exchange_->take_events()) {
    is_fault ? observer_.warn(line) : observer_.log(line);
  }
}

void Feed::poll() {
  if (now() < next_poll_) return;
  next_poll_ = now() + poll_interval / 2;
  pass_on_events();
  observer_.poll();
}

void Feed::await_producers(int64_t count) {
  const Seconds deadline = now() + options_.wait;
  for (int64_t live = 0; (live = exchange_->await_producers(count, poll_interval)) < count;) {
    starved_ += poll_interval;
    poll();
    observer_.waiting(live, count);
    if (now() < deadline) continue;
    const std::string endpoint = address_.control_endpoint();
    throw run_error(
        "{} at {} after {:g} s; start producers with: {}, or raise [[wait]]{}",
        catalog_ ? "no producer is left"
                 : fmt::format("{} of {} producers had joined", live, count),
        endpoint, options_.wait, producer_command(endpoint),
        exchange_->stats().refused > 0 ? "; some were refused for their user or [[keys]]" : "");
  }
}

Exchange::Delivery Feed::next() {
  while (true) {
    poll();
    const Seconds start = now();
    std::optional<Exchange::Delivery> delivery = exchange_->next(poll_interval);
    starved_ += now() - start;
    if (delivery) {
      const auto* failure = std::get_if<wire::Failure>(&delivery->answer.result);
      if (failure == nullptr) return std::move(*delivery);
      std::string message = printable(failure->message, 4096);
      if (options_.remote) message += fmt::format(" (from producer {})", delivery->producer);
      throw Error(failure->fault, message);
    }
    await_producers(1);
  }
}

// The manifest must have been published to the producers.
void Feed::hash(data::Manifest& manifest, const std::vector<wire::FilePart>& parts) {
  if (parts.empty()) return;
  const int64_t count = std::ssize(parts);
  start({count, [parts](int64_t i) { return parts[i]; }}, false);
  std::vector<wire::PartDigest> digests;
  for (int64_t i = 0; i < count; ++i) {
    observer_.hashing(static_cast<double>(i) / static_cast<double>(count));
    digests.push_back(std::get<wire::PartDigest>(next().answer.result));
  }
  add_contents(manifest, parts, digests);
}

std::string Feed::digest() {
  if (digest_) return *digest_;
  data::Manifest manifest = catalog_->manifest();
  hash(manifest, unhashed_parts(manifest));
  return digest_.emplace(data::data_digest(manifest));
}

data::Manifest Feed::index(data::Manifest manifest, const OnIndexed& on_indexed) {
  exchange_->publish(job_update(manifest));
  Indexer indexer(std::move(manifest), dataset_);
  for (std::vector<wire::TextChunk> chunks; !(chunks = indexer.next_round()).empty();) {
    const int64_t count = std::ssize(chunks);
    start({count, [chunks](int64_t i) { return chunks[i]; }}, false);
    for (int64_t i = 0; i < count; ++i) {
      observer_.indexing(static_cast<double>(i) / static_cast<double>(count));
      indexer.add(std::get<wire::TextIndex>(next().answer.result));
      if (on_indexed) on_indexed(indexer.so_far());
    }
  }
  return std::move(indexer).finish();
}

void Feed::open(const OnIndexed& on_indexed) {
  await_producers(options_.min_producers);
  if (started_ == 0) started_ = now();
  start({1, [](int64_t /*task*/) { return wire::Describe{}; }}, false);
  data::Manifest manifest = std::get<data::Manifest>(next().answer.result);
  if (const std::vector<wire::FilePart> parts = hash_policy_.prepare(manifest); !parts.empty()) {
    exchange_->publish(job_update(manifest));
    hash(manifest, parts);
  }
  if (manifest.text || std::ranges::any_of(manifest.inputs, &data::Input::is_open)) {
    manifest = index(std::move(manifest), on_indexed);
  }
  hash_policy_.complete(manifest);
  catalog_ = std::make_shared<data::Catalog>(std::move(manifest));
  exchange_->publish(job_update(catalog_->manifest()));
  pass_on_events();
}

void Feed::drain() {
  start({}, false);
  while (!exchange_->await_idle(poll_interval)) poll();
}

void Feed::limit(int64_t prefetch, int64_t producers) {
  drain();
  options_.prefetch = prefetch;
  exchange_->limit(job_update(std::nullopt).prefetch, producers);
  reset_stats();
}

void Feed::reopen(data::Dataset dataset) {
  const std::shared_ptr<const data::Catalog> earlier = catalog_;
  switch_to(std::move(dataset));
  if (options_.use != DataUse::once) check_same_files(earlier->manifest(), catalog_->manifest());
}

void Feed::switch_to(data::Dataset dataset) {
  drain();
  digest_.reset();
  dataset_ = std::move(dataset);
  options_.min_producers = 1;
  catalog_.reset();
  cache_ = data::Cache(own_cache_bytes(options_));
  absent_chunks_ = batches_counted_ = 0;
  exchange_->publish(job_update(std::nullopt));
  open();
}

void Feed::borrow(data::Dataset dataset, const std::function<void()>& use) {
  auto own =
      std::tuple(dataset_, catalog_, absent_chunks_, batches_counted_, hash_policy_, digest_);
  switch_to(std::move(dataset));
  use();
  drain();
  std::tie(dataset_, catalog_, absent_chunks_, batches_counted_, hash_policy_, digest_) =
      std::move(own);
  cache_ = data::Cache(own_cache_bytes(options_));
  exchange_->publish(job_update(catalog_->manifest()));
}

void Feed::start(Series series, bool has_affinity) {
  ++rounds_;
  const auto affinity_of = [catalog = catalog_](const wire::Task& task) -> Ledger::Affinity {
    const auto* sums = std::get_if<wire::SumTask>(&task);
    if (sums == nullptr) return {catalog->group_of(std::get<data::Slice>(task))};
    const bool is_whole = sums->slice == catalog->whole(sums->slice.batch);
    return {catalog->group_of(sums->slice),
            is_whole ? std::optional(sums->slice.batch) : std::nullopt};
  };
  exchange_->start(std::move(series), has_affinity ? affinity_of : Exchange::AffinityOf());
}

// Counts each batch once, in the first pass that reads the batches whole and in order.
void Feed::count_absent_chunks(const data::Slice& slice, int64_t count) {
  if (slice.batch != batches_counted_ || slice != catalog_->whole(batches_counted_)) return;
  ++batches_counted_;
  absent_chunks_ += count;
}

void Feed::start_sums() { start({}, true); }

wire::Totals Feed::next_sums(const wire::SumTask& task) {
  wire::Totals totals = std::get<wire::Totals>(next().answer.result);
  hash_policy_.check_batch(*catalog_, task.slice.batch, totals.digest);
  count_absent_chunks(task.slice, totals.absent_chunks);
  return totals;
}

void Feed::Sweep::start_round() {
  cached_positions_.clear();
  // For each cached position, the fetched batches before it.
  std::vector<int64_t> streamed_before;
  for (int64_t i = position_; (is_held_ || !feed_.cache_.empty()) && i < schedule_.size; ++i) {
    const data::Slice slice = schedule_.slice(i);
    if (!is_held(slice) && !feed_.cache_.find(slice)) continue;
    streamed_before.push_back(i - position_ - std::ssize(cached_positions_));
    cached_positions_.push_back(i);
  }
  const auto task = [streamed_before, first = position_, slice = schedule_.slice](int64_t number) {
    return slice(first + number +
                 (std::ranges::upper_bound(streamed_before, number) - streamed_before.begin()));
  };
  feed_.start({schedule_.size - position_ - std::ssize(cached_positions_), task},
              feed_.catalog_->largest_group() > 1);
  round_ = feed_.rounds_;
}

Feed::Sweep::Item Feed::Sweep::next() {
  if (round_ != feed_.rounds_) start_round();
  Item item{schedule_.slice(position_)};
  if (!cached_positions_.empty() && cached_positions_.front() == position_) {
    cached_positions_.pop_front();
    feed_.poll();
    if (!is_held(item.slice)) item.batch = feed_.cache_.find(item.slice);
  } else {
    Exchange::Delivery delivery = feed_.next();
    item.fresh =
        std::make_shared<data::Batch>(std::get<data::Batch>(std::move(delivery.answer.result)));
    feed_.hash_policy_.check_batch(*feed_.catalog_, item.slice.batch, item.fresh->digest);
    item.batch = data::holding(item.fresh, std::move(delivery.slot));
  }
  ++position_;
  if (item.batch) feed_.count_absent_chunks(item.slice, item.batch->absent_chunks);
  return item;
}

std::shared_ptr<const data::Batch> Feed::detach(const Sweep::Item& item) {
  if (!item.fresh) return item.batch;
  if (auto kept = cache_.offer(item.fresh)) return kept;
  return item.fresh->is_shared ? std::make_shared<data::Batch>(item.fresh->in_own_memory())
                               : item.fresh;
}

void Feed::sweep(const Schedule& schedule, const Consumer& consume, const Keeper& keeper) {
  for (Sweep steps(*this, schedule, keeper.holds); !steps.is_done();) {
    const Sweep::Item item = steps.next();
    if (!item.batch) {
      keeper.consume(item.slice);
      continue;
    }
    const bool goes_on = consume(item.batch, item.fresh != nullptr);
    if (item.fresh && !(keeper.holds && keeper.holds(item.slice))) cache_.offer(item.fresh);
    if (!goes_on) break;
  }
}

}  // namespace glmfeed::trainer
