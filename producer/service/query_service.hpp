// Answers a job's queries in a producer, and caches their batches while there is room.
#pragma once

#include <deque>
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
      : reader_(reader), handler_(make_handler(reader.catalog())), cache_(cache_bytes) {}

  wire::Totals sum(const wire::SumTask& task, std::shared_ptr<const wire::Broadcast> query,
                   std::shared_ptr<const wire::Broadcast> coefficients);

 private:
  std::shared_ptr<const data::Batch> find(const data::Slice& slice);
  bool keep(const std::shared_ptr<const data::Batch>& batch, bool is_needed_soon);

  const Reader& reader_;
  std::unique_ptr<wire::QueryHandler> handler_;
  std::mutex mutex_;
  data::Cache cache_;
  // The batches that minibatches are being drawn from, if they did not fit the cache.
  std::deque<std::shared_ptr<const data::Batch>> recent_;
  int64_t recent_bytes_ = 0;
};

}  // namespace glmfeed::producer
