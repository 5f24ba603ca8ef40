// Answers a job's queries in a producer, and caches their batches while there is room.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "data/cache.hpp"
#include "producer/service/reader.hpp"
#include "wire/query_handler.hpp"

namespace glmfeed::producer {

// Thread-safe.
class QueryService {
 public:
  // The reader must outlive the service.
  QueryService(const Reader& reader, const wire::MakeQueryHandler& make_handler,
               int64_t cache_bytes)
      : reader_(reader),
        handler_(make_handler(reader.catalog())),
        cache_(cache_bytes),
        may_hold_(cache_bytes > 0) {}

  wire::Totals sum(const wire::SumTask& task, std::shared_ptr<const wire::Broadcast> query,
                   std::shared_ptr<const wire::Broadcast> coefficients) {
    if (!query || !coefficients)
      throw run_error("a lease came before its query or its coefficients");
    if (task.share) check_share(*task.share, reader_.catalog().manifest());
    const auto read = [&] { return std::make_shared<data::Batch>(reader_.read(task.slice)); };
    wire::QueryHandler::Request request{
        find(task.slice), false, task.share, std::move(query), std::move(coefficients), may_hold_};
    const Held held = request.batch || task.share ? Held() : find_held(task.slice);
    if (held.header) {
      request.batch = held.header;
      request.read_again = read;
    }
    const bool was_cached = request.is_checked = request.batch != nullptr;
    if (!was_cached) request.batch = read();
    const std::shared_ptr<const data::Batch>& batch = request.batch;
    wire::Totals totals = handler_->sum(request);
    if (held.header) totals.row_bytes = held.bytes;
    if (was_cached) reader_.check_kept(task.slice);
    totals.digest = batch->digest;
    totals.weightless = batch->weightless;
    totals.missing_columns = batch->missing_columns;
    totals.absent_chunks = batch->absent_chunks;
    totals.decoded_chunks = was_cached ? 0 : batch->decoded_chunks;
    totals.was_cached = was_cached;
    totals.is_cached = was_cached || keep(batch, task.share.has_value()) || note_if_held(*batch);
    return totals;
  }

 private:
  // A trainer's shuffle window has fewer batches than this, unless they are tiny.
  static constexpr size_t max_recent_batches = 48;
  static constexpr int64_t max_recent_bytes = gibibyte;

  // A batch that only the handler has.
  struct Held {
    std::shared_ptr<const data::Batch> header;  // Without its blocks.
    int64_t bytes = 0;
  };

  static void check_share(const data::Share& share, const data::Manifest& manifest) {
    if (share.part < 0 || share.part >= share.parts || share.parts > data::max_parts ||
        share.grain < 1 || share.grain > (manifest.is_recording() ? max_count : 1)) {
      throw run_error("a lease names a share that does not exist");
    }
  }

  std::shared_ptr<const data::Batch> find(const data::Slice& slice) {
    const std::scoped_lock lock(mutex_);
    const auto recent =
        std::ranges::find_if(recent_, [&](const auto& batch) { return batch->slice == slice; });
    return recent == recent_.end() ? cache_.find(slice) : *recent;
  }

  bool keep(const std::shared_ptr<const data::Batch>& batch, bool is_needed_soon) {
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

  Held find_held(const data::Slice& slice) {
    const std::scoped_lock lock(mutex_);
    const auto found = held_.find(slice);
    return found == held_.end() ? Held() : found->second;
  }

  bool note_if_held(const data::Batch& batch) {
    if (!handler_->holds(batch.slice)) return false;
    const auto header = std::make_shared<data::Batch>(batch);
    header->blocks.clear();
    const std::scoped_lock lock(mutex_);
    held_[batch.slice] = {header, batch.bytes()};
    return true;
  }

  const Reader& reader_;
  std::unique_ptr<wire::QueryHandler> handler_;
  std::mutex mutex_;
  data::Cache cache_;
  bool may_hold_;
  std::map<data::Slice, Held> held_;
  // The batches that minibatches are being drawn from, if they did not fit the cache.
  std::deque<std::shared_ptr<const data::Batch>> recent_;
  int64_t recent_bytes_ = 0;
};

}  // namespace glmfeed::producer
