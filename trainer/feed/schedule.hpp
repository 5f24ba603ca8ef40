// The slices that one sweep over the data goes through, in order.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "data/manifest.hpp"

namespace glmfeed::trainer {

struct Schedule {
  int64_t size = 0;
  std::function<data::Slice(int64_t)> slice;  // May be called on any thread.

  static Schedule of(std::vector<data::Slice> slices) {
    const auto all = std::make_shared<std::vector<data::Slice>>(std::move(slices));
    return {std::ssize(*all), [all](int64_t i) { return (*all)[i]; }};
  }
  [[nodiscard]] Schedule from(int64_t first) const {
    return {size - first, [all = slice, first](int64_t i) { return all(first + i); }};
  }
};

// Every batch, `passes` times over.
Schedule all_batches(std::shared_ptr<const data::Catalog> catalog, int64_t passes = 1);

// About `rows` rows, as one run from a random place in each of `runs` equal parts of the data. Such
// a sample is representative however the rows are sorted.
Schedule scattered_sample(std::shared_ptr<const data::Catalog> catalog, int64_t rows, int64_t runs,
                          uint64_t seed);

}  // namespace glmfeed::trainer
