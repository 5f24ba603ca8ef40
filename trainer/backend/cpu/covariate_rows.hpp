// The covariates of a block of events, as the kernel reads them.
//
// Where bins are finer than the covariates' samples, rows repeat. Those without a history or a
// spike then need summing only once for each run of equal rows.
#pragma once

#include "trainer/backend/cpu/event_kernel.hpp"
#include "trainer/backend/cpu/local_basis.hpp"

namespace glmfeed::trainer::cpu {

class CovariateRows {
 public:
  // The query and any basis must outlive it.
  CovariateRows(const Query& query, const LocalBasis* local);

  // The tensor must last until the next call. Returns whether its rows repeat enough to merge them.
  bool open(const data::Tensor& covariates);
  // Call it after `open`. Without merging, the one range is the whole block.
  void set_busy(std::span<const std::pair<int64_t, int64_t>> ranges);
  [[nodiscard]] int64_t idle_runs() const { return std::ssize(idle_rows_); }

  // Each of these holds until the next. They count among the busy rows, and among the idle runs.
  ChunkCovariates busy(int64_t first, int64_t count);
  ChunkCovariates idle(int64_t first, int64_t count);

 private:
  ChunkCovariates expand(std::span<const int64_t> rows);
  void expand_locally(const double* all, std::span<const int64_t> rows);
  void expand_densely(const double* all, std::span<const int64_t> rows);

  const Query& query_;
  const LocalBasis* local_;
  int64_t width_;  // Of an expanded row.
  Bytes inputs_;
  int64_t columns_ = 0;
  std::vector<int64_t> run_ends_;  // Empty if the rows are not merged.
  std::vector<int64_t> busy_rows_;
  std::vector<int64_t> idle_rows_;  // One row of each run that has idle ones,
  std::vector<double> repeats_;     // and how many of those.
  std::vector<double> unsorted_;
  // These are as in ChunkCovariates.
  std::vector<double> values_;
  std::vector<int32_t> indices_;
  std::vector<int32_t> rows_;
  std::vector<int32_t> places_;
  std::vector<ChunkCovariates::Run> runs_;
};

}  // namespace glmfeed::trainer::cpu
