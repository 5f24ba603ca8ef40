#include "trainer/profile/profile.hpp"

#include <cmath>
#include <cstring>
#include <thread>

#include "trainer/execute/meter.hpp"
#include "trainer/feed/stream/stream.hpp"
#include "trainer/profile/wait_times.hpp"

namespace glmfeed::trainer {
namespace {

// Another core has just written the bytes, so each cache line is slow to load. Reading several
// ranges at once, with prefetching, keeps many loads in flight.
uint64_t xor_of(const Bytes& bytes) {
  using Words = uint64_t __attribute__((vector_size(16)));
  constexpr int64_t runs = 4;
  constexpr int64_t line_bytes = 64;
  constexpr int64_t ahead = kibibyte;
  const int64_t run_bytes = bytes.size() / (runs * line_bytes) * line_bytes;
  Words sum{};
  for (int64_t at = 0; at < run_bytes; at += line_bytes) {
    for (int64_t run = 0; run < runs; ++run) {
      const std::byte* start = bytes.data() + run * run_bytes;
      __builtin_prefetch(start + std::min(at + ahead, run_bytes));
      std::array<Words, line_bytes / sizeof(Words)> line{};
      std::memcpy(line.data(), start + at, line_bytes);
      sum ^= (line[0] ^ line[1]) ^ (line[2] ^ line[3]);
    }
  }
  for (int64_t at = runs * run_bytes; at < bytes.size(); ++at) {
    sum[0] ^= static_cast<uint64_t>(bytes.data()[at]);
  }
  return sum[0] ^ sum[1];
}

// Bytes that no socket has copied count only once they are read.
void read_every_byte(const data::Batch& batch) {
  for (const data::Block& block : batch.blocks) {
    for (const data::Tensor& tensor : block.tensors) {
      asm volatile(""
                   :
                   : "r"(xor_of(tensor.values) ^ xor_of(tensor.indices) ^ xor_of(tensor.offsets)));
    }
  }
}

// What has been measured since the clock last started.
struct Timing {
  Meter meter;
  WaitTimes waits;
  int64_t batches = 0;
  int64_t bytes = 0;
  Seconds start = now();
  Seconds ready = start;  // Since when the trainer has wanted the next batch.
};

// Stands in for a training step that ends at `end`. Returns by how much the sleep overshot.
Seconds hold_until(Seconds end, RunObserver& observer) {
  for (Seconds left = end - now(); left > 0; left = end - now()) {
    std::this_thread::sleep_for(std::chrono::duration<Seconds>(std::min(left, 0.1)));
    observer.poll();
  }
  return now() - end;
}

// The feed's clock sees only where batches queue. It takes all time on the trainer's thread for the
// solver's, and does not know whether a queue ever ran dry. The measured waits correct both: what
// the solver cannot have spent goes to `unseen`, and a solver that is kept busy has its true share.
void agree_with_waits(StageTimes& times, double starved, Stage unseen) {
  const Seconds total = times.total();
  const Seconds busy = (1 - starved) * total;
  const Seconds others = total - times[Stage::solver];
  if (times[Stage::solver] > busy) {
    times[unseen] += times[Stage::solver] - busy;
    times[Stage::solver] = busy;
  } else if (starved < negligible_starvation && others > 0) {
    for (Seconds& seconds : times.seconds) seconds *= starved * total / others;
    times[Stage::solver] = busy;
  }
}

ProfileResult result_of(const Timing& timing, const Feed& feed, const ProfileOptions& options) {
  const int64_t rows = timing.meter.rows();
  ProfileResult result{
      rows,
      static_cast<double>(rows) / static_cast<double>(feed.catalog()->manifest().given_rows()),
      Throughput::since(timing.start, feed), options.step_time};
  result.throughput.feed.count_only(timing.batches, timing.bytes);
  result.starved = std::min(1.0, timing.waits.total() / result.throughput.seconds);
  agree_with_waits(result.throughput.feed.held_by, result.starved,
                   options.stream ? Stage::batching : Stage::link);
  for (size_t i = 0; i < wait_quantiles.size(); ++i) {
    result.waits.at(i) = timing.waits.quantile(wait_quantiles.at(i).second);
  }
  return result;
}

void take_batches(Feed& feed, const ProfileOptions& options, int64_t passes,
                  const Feed::Consumer& take) {
  // One sweep for all passes, so that the pipeline never drains between them.
  if (!options.stream) return feed.sweep(all_batches(feed.catalog(), passes), take);
  Stream stream(feed, *options.stream);
  while (const std::optional<data::Block> block = stream.next(passes)) {
    const data::Batch batch{.slice = {.rows = block->rows}, .blocks = {*block}};
    if (!take(std::make_shared<data::Batch>(batch), true)) return;
  }
}

}  // namespace

ProfileResult profile(Feed& feed, const ProfileOptions& options, RunObserver& observer) {
  const int64_t pass_rows = feed.catalog()->manifest().given_rows();
  if (pass_rows == 0) {
    throw input_error("{}: there are no rows", feed.catalog()->manifest().files[0].path);
  }
  const int64_t passes = options.passes.value_or(options.seconds ? max_count : 1);
  bool warming = options.warms_up;
  int64_t least_batches = 0;
  Seconds overshoot = 0;  // The next step is shorter by as much.
  feed.reset_stats();
  Timing timing{Meter(pass_rows)};
  const auto take = [&](const std::shared_ptr<const data::Batch>& batch, bool /*fresh*/) {
    const Seconds arrived = now();
    timing.waits.add(arrived - timing.ready);
    if (batch->is_shared || feed.address().scheme == wire::Scheme::inproc) read_every_byte(*batch);
    overshoot = std::min(hold_until(arrived + options.step_time - overshoot, observer),
                         options.step_time / 2);
    timing.meter.add(*batch, true);
    ++timing.batches;
    timing.bytes += batch->bytes();
    const Seconds left = timing.start + options.seconds.value_or(INFINITY) - now();
    // The feed is warm once the first 50 ms are over, and every slot has been used.
    if (warming && now() - timing.start > 0.05 && timing.batches > feed.stats().prefetch) {
      warming = false;
      least_batches = 4 * feed.stats().prefetch;
      feed.reset_stats();
      timing = {Meter(pass_rows)};
      return true;
    }
    Progress progress = timing.meter.measure({}, static_cast<double>(passes - 1));
    progress.pass = (timing.meter.rows() - 1) / pass_rows + 1;
    progress.fraction -= static_cast<double>(progress.pass - 1);
    progress.time_left = std::min(left, progress.time_left.value_or(left));
    observer.progress(progress);
    timing.ready = now();
    // Batches that were ready when the clock restarted must be a small share of those counted. A
    // feed too slow to warm up is timed from its cold start instead.
    const double overtime = -left / options.seconds.value_or(1);
    return left > 0 || (warming ? overtime < 1 : timing.batches < least_batches && overtime < 7);
  };
  take_batches(feed, options, passes, take);
  return result_of(timing, feed, options);
}

}  // namespace glmfeed::trainer
