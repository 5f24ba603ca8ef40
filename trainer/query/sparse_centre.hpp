// Centres the few columns of a sparse matrix that need it.
#pragma once

#include <span>
#include <vector>

#include "data/batch.hpp"

namespace glmfeed::trainer {

// A sparse query has a centre of 0 except for columns that are nearly always stored and far from
// zero, so making those explicit costs little.
class SparseCentre {
 public:
  explicit SparseCentre(std::span<const double> centre);

  // The CSR matrix less the centre, as float64.
  [[nodiscard]] data::Tensor subtract_from(const data::Tensor& matrix) const;

 private:
  std::vector<std::pair<int32_t, double>> shifts_;
};

}  // namespace glmfeed::trainer
