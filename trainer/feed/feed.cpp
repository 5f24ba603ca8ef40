#include "trainer/feed/feed.hpp"

#include <algorithm>
#include <utility>

#include "trainer/feed/indexer.hpp"
#include "trainer/feed/prefetch.hpp"
#include "wire/machine.hpp"

namespace glmfeed {
namespace {

constexpr Seconds poll_interval = 0.05;

int64_t choose_cache_bytes(const FeedOptions& options) {
  constexpr int64_t reserve = 64 * mebibyte;
  return options.cache_bytes.value_or(std::max<int64_t>(0, usable_memory_bytes() / 2 - reserve));
}

}  // namespace

Feed::Feed(const Context& context, const FeedOptions& options, Dataset dataset,
           FeedObserver& observer)
    : options_(options),
      dataset_(std::move(dataset)),
      observer_(observer),
      usable_bytes_(usable_memory_bytes()),
      cache_(choose_cache_bytes(options)) {
  // The leases are the bound that counts, so the marks only need to stay out of their way.
  const int64_t mark = options.prefetch > 0 ? options.prefetch : 1024;
  Listener listener = Listener::open(context, options.address, mark);
  address_ = listener.address;
  exchange_ = std::make_unique<Exchange>(std::move(listener),
                                         Exchange::Settings{options.remote, mark, options.sharing,
                                                            options.compression, options.checksum},
                                         edition(std::nullopt));
}

Exchange::Edition Feed::edition(std::optional<Manifest> manifest) const {
  const int64_t bytes = catalog_ ? catalog_->largest_batch_bytes() : dataset_.batch_bytes;
  const int64_t group = catalog_ ? catalog_->largest_group() : 1;
  // Pages that are never written cost nothing, so there is room for uneven sparse rows.
  const bool is_even = manifest && manifest->sparse_values == 0;
  return {dataset_, std::move(manifest),
          choose_prefetch(options_.prefetch, bytes, group, usable_bytes_),
          catalog_ ? bytes + (is_even ? bytes / 64 : bytes) + kibibyte : 0};
}

FeedStats Feed::stats() const {
  FeedStats stats = exchange_->stats();
  stats.absent_chunks = absent_chunks_;
  return stats;
}

void Feed::poll() {
  if (now() < next_poll_) return;
  next_poll_ = now() + poll_interval / 2;
  for (const std::string& event : exchange_->take_events()) observer_.log(event);
  observer_.poll();
}

void Feed::await_producers(int64_t count) {
  const Seconds deadline = now() + options_.wait;
  for (int64_t live = 0; (live = exchange_->await_producers(count, poll_interval)) < count;) {
    poll();
    observer_.waiting(live, count);
    if (now() < deadline) continue;
    const std::string endpoint = address_.control_endpoint();
    throw run_error(
        "{} at {} after {:g} s; start producers with: glmfeed produce --connect {}, or raise "
        "--wait",
        catalog_ ? "no producer is left"
                 : fmt::format("{} of {} producers had joined", live, count),
        endpoint, options_.wait, endpoint);
  }
}

Exchange::Delivery Feed::next() {
  while (true) {
    poll();
    if (auto delivery = exchange_->next(poll_interval)) {
      const auto* failure = std::get_if<Failure>(&delivery->answer.result);
      if (failure == nullptr) return std::move(*delivery);
      std::string message = printable(failure->message, 4096);
      if (options_.remote) message += fmt::format(" (from producer {})", delivery->producer);
      throw Error(failure->fault, message);
    }
    await_producers(1);
  }
}

Manifest Feed::index(Manifest manifest) {
  exchange_->publish(edition(manifest));
  Indexer indexer(std::move(manifest), dataset_);
  for (std::vector<TextChunk> chunks; !(chunks = indexer.next_round()).empty();) {
    const int64_t count = std::ssize(chunks);
    exchange_->start({count, [chunks](int64_t i) { return chunks[i]; }});
    for (int64_t i = 0; i < count; ++i) {
      observer_.indexing(static_cast<double>(i) / static_cast<double>(count));
      indexer.add(std::get<TextIndex>(next().answer.result));
    }
  }
  return std::move(indexer).finish();
}

void Feed::open() {
  await_producers(options_.min_producers);
  started_ = now();
  exchange_->start({1, [](int64_t /*task*/) { return Describe{}; }});
  Manifest manifest = std::get<Manifest>(next().answer.result);
  if (manifest.text) manifest = index(std::move(manifest));
  catalog_ = std::make_shared<Catalog>(std::move(manifest));
  exchange_->publish(edition(catalog_->manifest()));
  for (const std::string& event : exchange_->take_events()) observer_.log(event);
}

void Feed::drain() {
  exchange_->start({});
  while (!exchange_->await_idle(poll_interval)) poll();
}

void Feed::limit(int64_t prefetch, int64_t producers) {
  drain();
  options_.prefetch = prefetch;
  exchange_->limit(edition(std::nullopt).prefetch, producers);
  reset_stats();
}

void Feed::reopen(Dataset dataset) {
  drain();
  dataset_ = std::move(dataset);
  options_.min_producers = 1;
  catalog_.reset();
  cache_ = Cache(choose_cache_bytes(options_));
  absent_chunks_ = batches_counted_ = 0;
  exchange_->publish(edition(std::nullopt));
  open();
}

// In the first pass, which alone has each batch whole and in order.
void Feed::count_absent_chunks(const Batch& batch) {
  if (batch.slice.batch != batches_counted_ || batch.slice != catalog_->whole(batches_counted_))
    return;
  ++batches_counted_;
  absent_chunks_ += batch.absent_chunks;
}

void Feed::sweep(const Schedule& schedule, const Consumer& consume, const Keeper& keeper) {
  const auto is_kept = [&](const Slice& slice) { return keeper.holds && keeper.holds(slice); };
  // The positions of the cached slices are listed, rather than the others, which may be endless.
  // Entry k is the number of streamed slices ahead of cached slice k.
  std::vector<int64_t> streamed_before;
  for (int64_t i = 0; (keeper.holds || !cache_.empty()) && i < schedule.size; ++i) {
    const Slice slice = schedule.slice(i);
    if (!is_kept(slice) && !cache_.find(slice)) continue;
    streamed_before.push_back(i - std::ssize(streamed_before));
  }
  const auto streamed_slice = [streamed_before, slice = schedule.slice](int64_t task) {
    return slice(task +
                 (std::ranges::upper_bound(streamed_before, task) - streamed_before.begin()));
  };
  Exchange::Round round{schedule.size - std::ssize(streamed_before), streamed_slice};
  if (catalog_->largest_group() > 1) {
    round.group_of = [streamed_slice, catalog = catalog_](int64_t task) {
      return catalog->group_of(streamed_slice(task));
    };
  }
  exchange_->start(std::move(round));

  int64_t cached = 0;
  for (int64_t i = 0; i < schedule.size; ++i) {
    if (cached < std::ssize(streamed_before) && streamed_before[cached] + cached == i) {
      ++cached;
      poll();
      const Slice slice = schedule.slice(i);
      if (is_kept(slice)) {
        keeper.consume(slice);
        continue;
      }
      count_absent_chunks(*cache_.find(slice));
      if (!consume(cache_.find(slice), false)) break;
      continue;
    }
    Exchange::Delivery delivery = next();
    auto batch = std::make_shared<const Batch>(std::get<Batch>(std::move(delivery.answer.result)));
    // In this order, the memory goes before the slot does.
    using Held = std::pair<std::shared_ptr<const void>, std::shared_ptr<const Batch>>;
    auto held = std::make_shared<Held>(std::move(delivery.slot), batch);
    count_absent_chunks(*batch);
    const bool goes_on = consume({held, batch.get()}, true);
    if (!is_kept(batch->slice)) cache_.offer(batch);
    batch.reset();
    if (!goes_on) break;
  }
}

}  // namespace glmfeed
