// The interface through which a producer answers queries. A front end supplies the implementation.
#pragma once

#include <functional>
#include <memory>

#include "wire/messages.hpp"

namespace glmfeed::wire {

// Calls come from any number of threads.
class QueryHandler {
 public:
  virtual ~QueryHandler() = default;

  struct Request {
    std::shared_ptr<const data::Batch> batch;
    bool is_checked = false;  // An earlier call has already validated this batch's rows.
    std::optional<data::Share> share;
    std::shared_ptr<const Broadcast> query;
    std::shared_ptr<const Broadcast> coefficients;
    bool may_hold = false;  // Whether the handler may keep batches.
    // Set only if the handler holds the batch. `batch` then has no blocks, and this rereads them.
    std::function<std::shared_ptr<const data::Batch>()> read_again;
  };

  // Throws at a row that the model cannot take.
  virtual Totals sum(const Request& request) = 0;
  // Whether it has kept the batch in memory of its own, such as a GPU's.
  [[nodiscard]] virtual bool holds(const data::Slice& /*slice*/) { return false; }
};

// The catalog must outlive the handler.
using MakeQueryHandler = std::function<std::unique_ptr<QueryHandler>(const data::Catalog&)>;

}  // namespace glmfeed::wire
