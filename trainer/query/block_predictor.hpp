// The interface through which a back end gives each row's linear predictors.
#pragma once

#include <memory>
#include <span>

#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

class BlockPredictor {
 public:
  BlockPredictor() = default;
  BlockPredictor(const BlockPredictor&) = delete;
  BlockPredictor& operator=(const BlockPredictor&) = delete;
  virtual ~BlockPredictor() = default;

  // Both arguments must last until the last `predict` of these rows.
  virtual void open(const data::Schema& schema, const data::Block& block) = 0;
  // As RowPredictor::predict, for the block that is open.
  virtual void predict(int64_t first_row, std::span<double> out) = 0;
};

// Predicts on the host, with a RowPredictor.
std::unique_ptr<BlockPredictor> make_host_predictor(const Query& query);

}  // namespace glmfeed::trainer
