#include "producer/sum_desk.hpp"

#include <algorithm>

namespace glmfeed {
namespace {

// A trainer mixes fewer batches than this at a time, unless they are tiny.
constexpr size_t max_recent_batches = 48;
constexpr int64_t max_recent_bytes = gibibyte;

void check_share(const Share& share, const Manifest& manifest) {
  if (share.part < 0 || share.part >= share.parts || share.parts > max_parts || share.grain < 1 ||
      share.grain > (manifest.is_recording() ? max_count : 1)) {
    throw run_error("a lease names a share that does not exist");
  }
}

}  // namespace

std::shared_ptr<const Batch> SumDesk::find(const Slice& slice) {
  const std::scoped_lock lock(mutex_);
  const auto recent =
      std::ranges::find_if(recent_, [&](const auto& batch) { return batch->slice == slice; });
  return recent == recent_.end() ? cache_.find(slice) : *recent;
}

bool SumDesk::keep(const std::shared_ptr<const Batch>& batch, bool is_needed_soon) {
  const std::scoped_lock lock(mutex_);
  if (cache_.offer(batch)) return true;
  if (!is_needed_soon) return false;
  recent_bytes_ += recent_.emplace_back(batch)->bytes();
  while (recent_.size() > max_recent_batches || recent_bytes_ > max_recent_bytes) {
    recent_bytes_ -= recent_.front()->bytes();
    recent_.pop_front();
  }
  return !recent_.empty();
}

Totals SumDesk::sum(const SumTask& task, std::shared_ptr<const Parcel> query,
                    std::shared_ptr<const Parcel> weights) {
  if (!query || !weights) throw run_error("a lease came before its query or its weights");
  if (task.share) check_share(*task.share, reader_.catalog().manifest());
  std::shared_ptr<const Batch> batch = find(task.slice);
  const bool was_cached = batch != nullptr;
  if (!was_cached) batch = std::make_shared<Batch>(reader_.read(task.slice));
  Totals totals =
      summer_->sum({batch, was_cached, task.share, std::move(query), std::move(weights)});
  if (was_cached) reader_.check_kept(task.slice);
  totals.digest = batch->digest;
  totals.weightless = batch->weightless;
  totals.missing_columns = batch->missing_columns;
  totals.absent_chunks = batch->absent_chunks;
  totals.decoded_chunks = was_cached ? 0 : batch->decoded_chunks;
  totals.was_cached = was_cached;
  totals.is_cached = was_cached || keep(batch, task.share.has_value());
  return totals;
}

}  // namespace glmfeed
