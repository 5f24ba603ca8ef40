#include "trainer/profile/profile.hpp"

#include <cmath>
#include <cstring>
#include <thread>

#include "trainer/execute/meter.hpp"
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

class Profiler {
 public:
  Profiler(Feed& feed, const ProfileOptions& options, RunObserver& observer)
      : feed_(feed),
        options_(options),
        observer_(observer),
        pass_rows_(feed.catalog()->rows()),
        passes_(options.passes.value_or(options.seconds ? max_count : 1)),
        warming_(options.warms_up) {}

  ProfileResult run() {
    restart();
    // One sweep for all passes, so that the pipeline never drains between them.
    feed_.sweep(all_batches(feed_.catalog(), passes_),
                [&](const std::shared_ptr<const data::Batch>& batch, bool /*fresh*/) {
                  return take(*batch);
                });
    ProfileResult result{meter_.rows(),
                         static_cast<double>(meter_.rows()) / static_cast<double>(pass_rows_),
                         Throughput::since(start_, feed_), options_.step_time};
    result.throughput.feed.count_only(batches_, bytes_);
    result.starved = std::min(1.0, waits_.total() / result.throughput.seconds);
    for (size_t i = 0; i < wait_quantiles.size(); ++i) {
      result.waits.at(i) = waits_.quantile(wait_quantiles.at(i).second);
    }
    return result;
  }

 private:
  void restart() {
    feed_.reset_stats();
    meter_ = Meter(pass_rows_);
    waits_ = {};
    batches_ = bytes_ = 0;
    start_ = ready_ = now();
  }

  bool take(const data::Batch& batch) {
    const Seconds arrived = now();
    waits_.add(arrived - ready_);
    if (batch.is_shared || feed_.address().scheme == wire::Scheme::inproc) read_every_byte(batch);
    hold_until(arrived + options_.step_time);
    meter_.add(batch, true);
    ++batches_;
    bytes_ += batch.bytes();
    const Seconds left = start_ + options_.seconds.value_or(INFINITY) - now();
    if (warming_ && is_warm()) {
      warming_ = false;
      least_batches_ = 4 * feed_.stats().prefetch;
      restart();
      return true;
    }
    Progress progress = meter_.measure({}, static_cast<double>(passes_ - 1));
    progress.pass = (meter_.rows() - 1) / pass_rows_ + 1;
    progress.fraction -= static_cast<double>(progress.pass - 1);
    progress.time_left = std::min(left, progress.time_left.value_or(left));
    observer_.progress(progress);
    ready_ = now();
    // Batches that were ready when the clock restarted must be a small share of those counted. A
    // feed too slow to warm up is timed from its cold start instead.
    const double overtime = -left / options_.seconds.value_or(1);
    return left > 0 || (warming_ ? overtime < 1 : batches_ < least_batches_ && overtime < 7);
  }

  // Every slot has been used, and the first 50 ms are over.
  [[nodiscard]] bool is_warm() const {
    return now() - start_ > 0.05 && batches_ > feed_.stats().prefetch;
  }

  // A sleep overshoots, so the next one is shorter by as much.
  void hold_until(Seconds end) {
    if (options_.step_time == 0) return;
    end -= overshoot_;
    for (Seconds left = end - now(); left > 0; left = end - now()) {
      std::this_thread::sleep_for(std::chrono::duration<Seconds>(std::min(left, 0.1)));
      observer_.poll();
    }
    overshoot_ = std::min(now() - end, options_.step_time / 2);
  }

  Feed& feed_;
  const ProfileOptions& options_;
  RunObserver& observer_;
  int64_t pass_rows_;
  int64_t passes_;
  bool warming_;
  int64_t least_batches_ = 0;
  Meter meter_{1};
  WaitTimes waits_;
  int64_t batches_ = 0;
  int64_t bytes_ = 0;
  Seconds start_ = 0;
  Seconds ready_ = 0;  // Since when the trainer has wanted the next batch.
  Seconds overshoot_ = 0;
};

}  // namespace

ProfileResult profile(Feed& feed, const ProfileOptions& options, RunObserver& observer) {
  if (feed.catalog()->rows() == 0) {
    throw input_error("{}: there are no rows", feed.catalog()->manifest().files[0].path);
  }
  return Profiler(feed, options, observer).run();
}

}  // namespace glmfeed::trainer
