#include "trainer/feed/schedule.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/random_bits.hpp"

namespace glmfeed::trainer {

Schedule all_batches(std::shared_ptr<const data::Catalog> catalog, int64_t passes) {
  const int64_t batches = catalog->batches();
  return {
      batches * std::min(passes, max_count / std::max<int64_t>(1, batches)),
      [catalog = std::move(catalog), batches](int64_t i) { return catalog->whole(i % batches); }};
}

Schedule scattered_sample(std::shared_ptr<const data::Catalog> catalog, int64_t rows, int64_t runs,
                          uint64_t seed) {
  const int64_t total = catalog->rows();
  if (rows >= total) return all_batches(std::move(catalog));
  runs = std::min(runs, rows);
  std::vector<data::Slice> slices;
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t part_begin = total * run / runs;
    const int64_t part_rows = total * (run + 1) / runs - part_begin;
    const int64_t length = std::min(part_rows, rows * (run + 1) / runs - rows * run / runs);
    const int64_t row =
        part_begin + static_cast<int64_t>(random_bits(seed, run) % (part_rows - length + 1));
    catalog->add_slices(row, row + length, slices);
  }
  return Schedule::of(std::move(slices));
}

}  // namespace glmfeed::trainer
