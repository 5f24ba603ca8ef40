// Restates a query over a few sparse rows in only the features that those store, so that answering
// it costs their values and not the model's width.
#pragma once

#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

class ActiveFeatures {
 public:
  struct Restricted {
    Query query;
    std::shared_ptr<const data::Batch> rows;
    // Where its coefficients lie in the whole query's, rising from 0.
    std::vector<int64_t> positions;
  };

  // For queries with this centre.
  explicit ActiveFeatures(std::span<const double> centre = {});

  // Nothing where it would not pay.
  std::optional<Restricted> apply(const Query& query, const data::Batch& rows);

 private:
  std::vector<int64_t> centred_;  // Positions that every row has, stored or not.
  // Each coefficient's feature in the restricted query. 0 between calls.
  std::vector<int32_t> places_;
};

}  // namespace glmfeed::trainer
