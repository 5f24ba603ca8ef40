// Measures a sweep's rates, and estimates the time that is left.
#pragma once

#include <algorithm>
#include <cstdint>

#include "trainer/execute/observer.hpp"

namespace glmfeed::trainer {

class Meter {
 public:
  explicit Meter(int64_t total_rows) : total_rows_(total_rows) {}

  void add(const data::Batch& batch, bool fresh) {
    add(batch.slice.rows, fresh ? batch.bytes() : 0);
  }
  void add(int64_t rows, int64_t bytes) {
    rows_ += rows;
    bytes_ += bytes;
  }

  [[nodiscard]] int64_t rows() const { return rows_; }

  // Fills in the measured fields. `sweeps_after` more sweeps like this one are expected.
  [[nodiscard]] Progress measure(Progress progress, double sweeps_after) const {
    const Seconds elapsed = std::max(now() - start_, 1e-9);
    progress.fraction = static_cast<double>(rows_) / static_cast<double>(total_rows_);
    progress.rows_per_second = static_cast<double>(rows_) / elapsed;
    progress.bytes_per_second = static_cast<double>(bytes_) / elapsed;
    progress.time_left = elapsed / progress.fraction * (1 - progress.fraction + sweeps_after);
    return progress;
  }

 private:
  int64_t total_rows_;
  Seconds start_ = now();
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace glmfeed::trainer
