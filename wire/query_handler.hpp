// What a producer needs in order to answer queries. A front end hands it one.
#pragma once

#include <functional>
#include <memory>

#include "wire/messages.hpp"

namespace glmfeed::wire {

// Calls come from any number of threads.
class QueryHandler {
 public:
  QueryHandler() = default;
  QueryHandler(const QueryHandler&) = delete;
  QueryHandler& operator=(const QueryHandler&) = delete;
  virtual ~QueryHandler() = default;

  struct Request {
    std::shared_ptr<const data::Batch> batch;
    bool is_checked = false;  // An earlier call has passed this batch.
    std::optional<data::Share> share;
    std::shared_ptr<const Broadcast> query;
    std::shared_ptr<const Broadcast> coefficients;
  };

  // Throws at a row that the model cannot take.
  virtual Totals sum(const Request& order) = 0;
};

// The catalog outlives the result.
using MakeQueryHandler = std::function<std::unique_ptr<QueryHandler>(const data::Catalog&)>;

}  // namespace glmfeed::wire
