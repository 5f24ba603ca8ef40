#include "api/trainer_metrics.hpp"

#include <algorithm>

namespace glmfeed::api {
namespace {

constexpr Seconds update_interval = 0.1;
constexpr Seconds starvation_window = 10;

}  // namespace

void TrainerMetrics::update(trainer::Feed& feed, const trainer::Progress& progress,
                            int64_t passes) {
  if (!samples_.empty() && now() < samples_.back().time + update_interval) return;
  const trainer::FeedStats stats = feed.stats();
  samples_.push_back({now(), stats.starved});
  while (samples_.size() > 2 && samples_[1].time < now() - starvation_window) samples_.pop_front();
  const Seconds span = samples_.back().time - samples_.front().time;
  const double ratio = span > 0 ? (stats.starved - samples_.front().starved) / span : 0;
  const auto count = [](int64_t value) { return static_cast<double>(value); };
  server_.publish(
      {{"received_bytes_total", "Tensor bytes received and used.", count(stats.bytes)},
       {"batches_total", "Batches received and used.", count(stats.batches)},
       {"producers", "Producers that are connected and not silent.", count(feed.live_producers())},
       {"lease_retries_total", "Leases that were given again.", count(stats.retries)},
       {"duplicates_total", "Answers that came too late.", count(stats.duplicates)},
       {"dropped_messages_total", "Messages that were malformed.", count(stats.malformed)},
       {"refused_connections_total", "Handshakes that failed for their keys or user.",
        count(stats.refused)},
       {"starved_seconds_total", "Time spent waiting for producers.", stats.starved},
       {"starved_ratio", "The share of the last 10 s spent waiting for producers.",
        std::clamp(ratio, 0.0, 1.0)},
       {"passes_total", "Passes that this process has finished.", count(passes)},
       {"pass_ratio", "The share of the current sweep that is done.", progress.fraction},
       {"objective", "The objective after the last pass.", progress.objective.value_or(NAN)},
       {"relative_gap", "The estimated gap to the optimum.", progress.relative_gap.value_or(NAN)}},
      true);
}

}  // namespace glmfeed::api
