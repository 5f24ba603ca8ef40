#include "trainer/feed/feed.hpp"

#include <algorithm>
#include <utility>

#include "trainer/feed/indexer.hpp"
#include "trainer/feed/machine.hpp"

namespace glmfeed {
namespace {

constexpr Seconds poll_interval = 0.05;

// Slots may take an eighth of the memory and the cache half. The rest is for the solver, for
// producers on the same machine and for the page cache that they read through.
Prefetch choose_prefetch(const FeedOptions& options, const Dataset& dataset) {
  if (options.prefetch > 0) return {options.prefetch, options.prefetch};
  const int64_t most = std::clamp<int64_t>(usable_memory_bytes() / 8 / dataset.batch_bytes, 2, 256);
  return {std::min<int64_t>(most, 8), most};
}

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
      cache_(choose_cache_bytes(options)) {
  const Prefetch prefetch = choose_prefetch(options, dataset_);
  Listener listener = Listener::open(context, options.address, prefetch.most);
  address_ = listener.address;
  exchange_ = std::make_unique<Exchange>(std::move(listener), prefetch, dataset_, options.remote);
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
  exchange_->publish(manifest);
  Indexer indexer(std::move(manifest), dataset_);
  const int64_t count = std::ssize(indexer.chunks());
  exchange_->start({count, [chunks = indexer.chunks()](int64_t i) { return chunks[i]; }});
  for (int64_t i = 0; i < count; ++i) {
    observer_.indexing(static_cast<double>(i) / static_cast<double>(count));
    indexer.add(std::get<TextIndex>(next().answer.result));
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
  exchange_->publish(catalog_->manifest());
  for (const std::string& event : exchange_->take_events()) observer_.log(event);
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
  exchange_->start({schedule.size - std::ssize(streamed_before), streamed_slice});

  int64_t cached = 0;
  for (int64_t i = 0; i < schedule.size; ++i) {
    if (cached < std::ssize(streamed_before) && streamed_before[cached] + cached == i) {
      ++cached;
      poll();
      const Slice slice = schedule.slice(i);
      if (is_kept(slice)) {
        keeper.consume(slice);
      } else if (!consume(cache_.find(slice), false)) {
        break;
      }
      continue;
    }
    Exchange::Delivery delivery = next();
    auto batch = std::make_shared<const Batch>(std::get<Batch>(std::move(delivery.answer.result)));
    // In this order, the memory goes before the slot does.
    using Held = std::pair<std::shared_ptr<const void>, std::shared_ptr<const Batch>>;
    auto held = std::make_shared<Held>(std::move(delivery.slot), batch);
    const bool goes_on = consume({held, batch.get()}, true);
    if (!is_kept(batch->slice)) cache_.offer(batch);
    batch.reset();
    if (!goes_on) break;
  }
}

}  // namespace glmfeed
