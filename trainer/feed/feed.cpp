#include "trainer/feed/feed.hpp"

#include <algorithm>
#include <utility>

#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "data/data_digest.hpp"
#include "data/row_numbers.hpp"
#include "design/bound_formula.hpp"
#include "design/cell_tally.hpp"
#include "design/formula_statistics.hpp"
#include "trainer/feed/hash_policy.hpp"
#include "trainer/feed/indexer.hpp"
#include "trainer/feed/stream/sweep_choice.hpp"

namespace glmfeed::trainer {
namespace {

constexpr Seconds poll_interval = 0.05;

int64_t choose_cache_bytes(const FeedOptions& options, int64_t usable_bytes) {
  constexpr int64_t reserve = 64 * mebibyte;
  return options.cache_bytes.value_or(std::max<int64_t>(0, usable_bytes / 2 - reserve));
}

int64_t own_cache_bytes(const FeedOptions& options, int64_t usable_bytes) {
  return options.compute == Placement::trainer ? choose_cache_bytes(options, usable_bytes) : 0;
}

// Producers that are started here share this machine's memory.
std::optional<int64_t> producer_cache_bytes(const FeedOptions& options, int64_t usable_bytes) {
  if (options.remote) return options.cache_bytes;
  return choose_cache_bytes(options, usable_bytes) / options.min_producers;
}

// Slots may take an eighth of the memory, beside the cache's half. The rest is for the solver, for
// producers on the same machine and for the page cache that they read through. `asked` is the
// `prefetch` option, or 0. `group` is how many consecutive batches go to one producer.
Prefetch choose_prefetch(int64_t asked, int64_t batch_bytes, int64_t group, int64_t usable_bytes) {
  if (asked > 0) return {asked, asked};
  constexpr int64_t most_slots = 1024;
  batch_bytes = std::max<int64_t>(1, batch_bytes);
  const int64_t most = std::clamp<int64_t>(usable_bytes / 8 / batch_bytes, 2, most_slots);
  // Small batches need many in flight to cover a round trip. Large ones only need more memory.
  const int64_t least = std::max(std::min<int64_t>(16 * mebibyte / batch_bytes, 64),
                                 std::clamp<int64_t>(64 * mebibyte / batch_bytes, 3, 8));
  // Two for each worker: one being made, and one on its way.
  return {std::min(least, most), most, 2 * std::min(group, most_slots)};
}

// The manifest tells whether implied patches apply.
void settle_patches(data::Dataset& dataset, data::Manifest& manifest) {
  if (dataset.patches && dataset.patches->is_implied && !manifest.cube) dataset.patches.reset();
  if (dataset.patches.has_value() != manifest.cube.has_value())
    throw run_error("a producer cannot serve patches; upgrade it");
  if (!dataset.patches) return;
  dataset.as_arrays = true;  // So that each piece is one block.
  choose_sweep(manifest, *dataset.patches);
}

}  // namespace

Feed::Feed(const wire::Context& context, const FeedOptions& options, data::Dataset dataset,
           FeedObserver& observer)
    : options_(options),
      data_{std::move(dataset)},
      observer_(observer),
      usable_bytes_(usable_memory_bytes()),
      exchange_(context, options, producer_cache_bytes(options, usable_bytes_),
                job_update(std::nullopt)),
      cache_(own_cache_bytes(options, usable_bytes_)) {}

Exchange::JobUpdate Feed::job_update(std::optional<data::Manifest> manifest) const {
  const int64_t bytes = catalog() ? catalog()->largest_batch_bytes() : data_.dataset.batch_bytes;
  const int64_t group = catalog() ? catalog()->largest_group() : 1;
  // Pages that are never written cost nothing, so a slot has ample room for uneven sparse rows.
  const bool is_even = manifest && manifest->sparse_values == 0;
  Prefetch prefetch = choose_prefetch(options_.prefetch, bytes, group, usable_bytes_);
  // The pieces under the next patches arrive while the present ones are cut.
  if (catalog() && catalog()->manifest().cube && options_.prefetch == 0) {
    const int64_t held = catalog()->manifest().cube->sweep.held_bytes / bytes;
    prefetch.least = std::clamp<int64_t>(held, 2, prefetch.most);
  }
  return {data_.dataset, std::move(manifest), prefetch,
          catalog() ? bytes + (is_even ? bytes / 64 : bytes) + kibibyte : 0};
}

std::string Feed::producer_command(const std::string& endpoint) const {
  if (std::ranges::count(data_.dataset.paths, data::external_name) > 0) {
    return fmt::format("glmfeed.serve(make_batch, batches=N, connect=\"{}\"{})", endpoint,
                       options_.keys ? ", keys=DIR" : "");
  }
  return fmt::format("glmfeed produce [[produce.connect={}]]{}", endpoint,
                     options_.keys ? " [[produce.keys=DIR]]" : "");
}

FeedStats Feed::stats() const {
  FeedStats stats = exchange_.stats();
  stats.absent_chunks = data_.absent_chunks;
  stats.starved = starved_;
  return stats;
}

void Feed::pass_on_events() {
  for (const auto& [line, is_fault] : exchange_.take_events()) {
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
  for (int64_t live = 0; (live = exchange_.await_producers(count, poll_interval)) < count;) {
    starved_ += poll_interval;
    poll();
    observer_.waiting(live, count);
    if (now() < deadline) continue;
    const std::string endpoint = address().control_endpoint();
    throw run_error(
        "{} at {} after {:g} s; start producers with: {}, or raise [[wait]]{}",
        catalog() ? "no producer is left"
                  : fmt::format("{} of {} producers had joined", live, count),
        endpoint, options_.wait, producer_command(address().advertised()),
        exchange_.stats().refused > 0 ? "; some were refused for their user or [[keys]]" : "");
  }
}

Exchange::Delivery Feed::next() {
  while (true) {
    poll();
    const Seconds start = now();
    std::optional<Exchange::Delivery> delivery = exchange_.next(poll_interval);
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

// Has the producers hash these parts of the manifest's files. It must have been published to them.
void Feed::hash(data::Manifest& manifest, const std::vector<wire::FilePart>& parts) {
  if (parts.empty()) return;
  const int64_t count = std::ssize(parts);
  start({count, [parts](int64_t i) { return parts[i]; }});
  std::vector<wire::PartDigest> digests;
  for (int64_t i = 0; i < count; ++i) {
    observer_.hashing(static_cast<double>(i) / static_cast<double>(count));
    digests.push_back(std::get<wire::PartDigest>(next().answer.result));
  }
  add_contents(manifest, parts, digests);
}

std::string Feed::digest() {
  if (data_.digest) return *data_.digest;
  data::Manifest manifest = catalog()->manifest();
  hash(manifest, unhashed_parts(manifest));
  return data_.digest.emplace(data::data_digest(manifest));
}

data::Manifest Feed::index(data::Manifest manifest, const OnIndexed& on_indexed) {
  exchange_.publish(job_update(manifest));
  Indexer indexer(std::move(manifest), data_.dataset);
  for (std::vector<wire::TextChunk> chunks; !(chunks = indexer.next_round()).empty();) {
    const int64_t count = std::ssize(chunks);
    start({count, [chunks](int64_t i) { return chunks[i]; }});
    for (int64_t i = 0; i < count; ++i) {
      observer_.indexing(static_cast<double>(i) / static_cast<double>(count));
      indexer.add(std::get<wire::TextIndex>(next().answer.result));
      if (on_indexed) on_indexed(indexer.so_far());
    }
  }
  return std::move(indexer).finish();
}

void Feed::read_columns(const std::shared_ptr<const data::Catalog>& columns,
                        const std::function<void(const data::Batch&)>& see) {
  data_.catalog = columns;
  exchange_.publish(job_update(columns->manifest()));
  for (Sweep steps(*this, all_batches(columns)); !steps.is_done();) {
    const Sweep::Item item = steps.next();
    observer_.indexing(static_cast<double>(item.slice.batch) /
                       static_cast<double>(columns->batches()));
    see(*item.batch);
  }
}

// Reads all rows again if the formula needs their statistics, and then if it needs the cells that
// occur, whose numbers depend on those statistics. A model has settled both.
data::Manifest Feed::settle_formula(data::Manifest manifest) {
  if (!manifest.formula || !manifest.derived_inputs.empty())
    throw run_error("a producer cannot apply [[formula]] or [[missing=impute]]; upgrade it");
  if (data_.dataset.known_inputs.empty()) {
    const auto columns = std::make_shared<data::Catalog>(std::move(manifest));
    design::FormulaStatistics statistics(*columns, usable_cores());
    if (statistics.is_needed())
      read_columns(columns, [&](const data::Batch& batch) { statistics.add(batch); });
    const auto settled = std::make_shared<data::Catalog>(statistics.finish());
    for (const std::string& warning : statistics.warnings()) observer_.warn(warning);
    design::CellTally cells(*settled);
    if (cells.is_needed())
      read_columns(settled, [&](const data::Batch& batch) { cells.add(batch); });
    manifest = settled->manifest();
    manifest.formula.value().cells = cells.finish();
  }
  design::apply_formula(manifest);
  return manifest;
}

void Feed::open(const OnIndexed& on_indexed) {
  await_producers(options_.min_producers);
  if (started_ == 0) started_ = now();
  start({1, [](int64_t /*task*/) { return wire::Describe{}; }});
  data::Manifest manifest = std::get<data::Manifest>(next().answer.result);
  settle_patches(data_.dataset, manifest);
  if (const auto parts = prepare_hashing(manifest, options_); !parts.empty()) {
    exchange_.publish(job_update(manifest));
    hash(manifest, parts);
  }
  if (manifest.text || std::ranges::any_of(manifest.inputs, &data::Input::is_open)) {
    manifest = index(std::move(manifest), on_indexed);
  }
  if (data_.dataset.formula || manifest.formula) manifest = settle_formula(std::move(manifest));
  manifest.hashes_batches =
      must_hash_batches(manifest, options_, own_cache_bytes(options_, usable_bytes_));
  data_.catalog = std::make_shared<data::Catalog>(std::move(manifest));
  exchange_.publish(job_update(catalog()->manifest()));
  pass_on_events();
}

void Feed::drain() {
  start({});
  while (!exchange_.await_idle(poll_interval)) poll();
}

void Feed::limit(int64_t prefetch, int64_t producers) {
  drain();
  options_.prefetch = prefetch;
  exchange_.limit(job_update(std::nullopt).prefetch, producers);
  reset_stats();
}

void Feed::leave_out(data::LeftOutRows rows) {
  drain();
  data_.dataset.left_out = std::move(rows);
  std::vector<std::shared_ptr<const data::Batch>*> cached;
  cache_.change_each([&](std::shared_ptr<const data::Batch>& batch) { cached.push_back(&batch); });
  for_each_index(cached.size(), usable_cores(), [&](size_t i) {
    data::Batch rest = **cached[i];
    data::leave_out(data_.dataset.left_out, *catalog(), rest);
    if (rest.dropped > (*cached[i])->dropped)
      *cached[i] = std::make_shared<data::Batch>(std::move(rest));
  });
  exchange_.publish(job_update(catalog()->manifest()));
}

void Feed::reopen(data::Dataset dataset) {
  const std::shared_ptr<const data::Catalog> earlier = data_.catalog;
  switch_to({std::move(dataset)});
  if (options_.use != DataUse::once) check_same_files(earlier->manifest(), catalog()->manifest());
}

// Opens the data unless it has been open before.
void Feed::switch_to(Data data) {
  drain();
  data_ = std::move(data);
  options_.min_producers = 1;
  cache_ = data::Cache(own_cache_bytes(options_, usable_memory_bytes()));
  if (data_.catalog) return exchange_.publish(job_update(catalog()->manifest()));
  exchange_.publish(job_update(std::nullopt));
  open();
}

void Feed::borrow(data::Dataset dataset, const std::function<void()>& use) {
  Data own = data_;
  switch_to({std::move(dataset)});
  use();
  switch_to(std::move(own));
}

void Feed::start(Series series, const std::shared_ptr<const data::Catalog>& affinity) {
  ++rounds_;
  exchange_.start_round(affinity);
  exchange_.extend_round(std::move(series));
}

// Throws if a whole batch had another digest before.
void Feed::check_digest(int64_t batch, const std::string& digest) {
  if (digest.empty() || data_.batch_digests.try_emplace(batch, digest).first->second == digest)
    return;
  throw input_error(
      "{}: batch {} is not what it was in an earlier pass: the data changed, or producers see "
      "different data",
      catalog()->manifest().files[catalog()->place(batch).file].path, batch);
}

// Counts each batch once, when it is first read whole.
void Feed::count_absent_chunks(const data::Slice& slice, int64_t count) {
  if (count > 0 && slice == catalog()->whole(slice.batch) &&
      data_.counted_batches.insert(slice.batch).second) {
    data_.absent_chunks += count;
  }
}

wire::Totals Feed::next_sums(const data::Slice& slice) {
  wire::Totals totals = std::get<wire::Totals>(next().answer.result);
  check_digest(slice.batch, totals.digest);
  count_absent_chunks(slice, totals.absent_chunks);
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
              feed_.catalog()->largest_group() > 1 ? feed_.catalog() : nullptr);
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
    feed_.check_digest(item.slice.batch, item.fresh->digest);
    item.batch = data::holding(item.fresh, std::move(delivery.slot));
  }
  ++position_;
  if (item.batch) feed_.count_absent_chunks(item.slice, item.batch->absent_chunks);
  return item;
}

void Feed::Sweep::offer_to_cache(const Item& item) {
  if (!item.fresh) return;
  // A table is slow to decode, and its diagnostics and errors will want it here again.
  const data::Manifest& manifest = feed_.catalog()->manifest();
  const auto is_worth_a_copy = [&] {
    return manifest.is_table() &&
           manifest.bytes() < own_cache_bytes(feed_.options_, feed_.usable_bytes_);
  };
  if (!is_held(item.slice) || is_worth_a_copy()) feed_.cache_.offer(item.fresh);
}

std::shared_ptr<const data::Batch> Feed::detach(const Sweep::Item& item) {
  if (!item.fresh) return item.batch;
  if (auto kept = cache_.offer(item.fresh)) return kept;
  return item.fresh->is_shared ? std::make_shared<data::Batch>(item.fresh->in_own_memory())
                               : item.fresh;
}

void Feed::sweep(const Schedule& schedule, const Consumer& consume) {
  Sweep steps(*this, schedule);
  for (bool goes_on = true; goes_on && !steps.is_done();) {
    const Sweep::Item item = steps.next();
    goes_on = consume(item.batch, item.fresh != nullptr);
    steps.offer_to_cache(item);
  }
}

}  // namespace glmfeed::trainer
