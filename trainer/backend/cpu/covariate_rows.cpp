#include "trainer/backend/cpu/covariate_rows.hpp"

#include <numeric>
#include <utility>

namespace glmfeed::trainer::cpu {

CovariateRows::CovariateRows(const Query& query, const LocalBasis* local)
    : query_(query),
      local_(local),
      width_(local != nullptr ? local->row_values()
                              : query.features() - query.design.history()->size) {
  if (local != nullptr) return;
  indices_.resize(width_);
  std::iota(indices_.begin(), indices_.end(), query.design.history()->size);
}

bool CovariateRows::open(const data::Tensor& covariates) {
  constexpr int64_t least_repeats = 3;
  inputs_ = covariates.float64_values();
  columns_ = covariates.columns;
  run_ends_.clear();
  const double* row = inputs_.as<double>().data();
  for (int64_t end = 1; end <= covariates.rows; ++end, row += columns_) {
    if (end < covariates.rows && std::equal(row, row + columns_, row + columns_)) continue;
    run_ends_.push_back(end);
    if (least_repeats * std::ssize(run_ends_) <= covariates.rows) continue;
    run_ends_.clear();
    break;
  }
  return !run_ends_.empty();
}

void CovariateRows::set_busy(std::span<const std::pair<int64_t, int64_t>> ranges) {
  busy_rows_.clear();
  for (const auto& [first, end] : ranges) {
    for (int64_t row = first; row < end; ++row) busy_rows_.push_back(row);
  }
  idle_rows_.clear();
  repeats_.clear();
  auto busy = busy_rows_.begin();
  for (int64_t first = 0; const int64_t end : run_ends_) {
    const auto before = std::exchange(busy, std::lower_bound(busy, busy_rows_.end(), end));
    if (const int64_t idle = end - first - (busy - before); idle > 0) {
      idle_rows_.push_back(first);
      repeats_.push_back(static_cast<double>(idle));
    }
    first = end;
  }
}

ChunkCovariates CovariateRows::busy(int64_t first, int64_t count) {
  return expand(std::span(busy_rows_).subspan(first, count));
}

ChunkCovariates CovariateRows::idle(int64_t first, int64_t count) {
  ChunkCovariates own = expand(std::span(idle_rows_).subspan(first, count));
  own.repeats = &repeats_[first];
  return own;
}

ChunkCovariates CovariateRows::expand(std::span<const int64_t> rows) {
  const double* const all = inputs_.as<double>().data();
  values_.resize(rows.size() * width_ + 3);
  rows_.resize(rows.size());
  std::iota(rows_.begin(), rows_.end(), 0);
  local_ != nullptr ? expand_locally(all, rows) : expand_densely(all, rows);
  const int64_t stride = local_ != nullptr ? width_ : 0;
  places_.resize(rows.size());
  runs_.clear();
  for (int32_t place = 0; const int32_t row : rows_) {
    const int32_t* features = &indices_[row * stride];
    if (runs_.empty() || runs_.back().rows == ChunkCovariates::max_run_rows ||
        !std::equal(features, features + stride, runs_.back().features)) {
      runs_.push_back({place, 0, features});
    }
    ++runs_.back().rows;
    places_[row] = place++;
  }
  return {values_.data(), indices_.data(), width_, stride, rows_.data(), places_.data(), runs_};
}

// A counting sort by a hash of their features brings most rows that have the same ones together.
void CovariateRows::expand_locally(const double* all, std::span<const int64_t> rows) {
  constexpr unsigned hash_bits = 13;
  std::vector<design::RowInputs> inputs;
  for (const int64_t row : rows) inputs.push_back({all + row * columns_});
  indices_.resize(rows.size() * width_);
  unsorted_.resize(indices_.size());
  local_->expand(inputs, unsorted_.data(), indices_.data());
  std::vector<uint32_t> hashes(rows.size());
  std::vector<int32_t> starts((1U << hash_bits) + 1);
  for (size_t row = 0; row < rows.size(); ++row) {
    uint32_t hash = 0;
    for (int64_t j = 0; j < width_; j += j < local_->values_in_fours() ? 4 : 1)
      hash = (hash + indices_[row * width_ + j]) * 0x9e3779b1;
    ++starts[(hashes[row] = hash >> (32 - hash_bits)) + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int32_t row = 0; row < std::ssize(rows); ++row) {
    const int32_t place = starts[hashes[row]]++;
    rows_[place] = row;
    std::copy_n(&unsorted_[row * width_], width_, &values_[place * width_]);
  }
}

void CovariateRows::expand_densely(const double* all, std::span<const int64_t> rows) {
  std::vector<double> gathered;
  for (const int64_t row : rows)
    gathered.insert(gathered.end(), all + row * columns_, all + (row + 1) * columns_);
  data::Tensor features = data::Tensor::dense(data::DType::float64, std::ssize(rows), columns_,
                                              Bytes::adopt(std::move(gathered)));
  if (query_.design.expands_covariates())
    features = design::expand_dense(query_.design.row_terms(), features, nullptr);
  const auto centre = std::span(query_.centre).last(width_);
  const double* from = features.values.as<double>().data();
  for (double* to = values_.data(); to != values_.data() + rows.size() * width_;) {
    for (const double own : centre) *to++ = *from++ - own;
  }
}

}  // namespace glmfeed::trainer::cpu
