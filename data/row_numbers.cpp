#include "data/row_numbers.hpp"

#include <algorithm>

#include "data/rows.hpp"

namespace glmfeed::data {

std::vector<int64_t> row_numbers(const Batch& batch, const Catalog& catalog) {
  const int64_t first = catalog.first_row_of(batch.slice);
  std::vector<int64_t> numbers(batch.rows());
  auto gap = batch.gaps.begin();
  for (int64_t next = 0; int64_t & number : numbers) {
    for (; gap != batch.gaps.end() && gap->row == next; ++gap) next += gap->rows;
    number = first + next++;
  }
  return numbers;
}

void leave_out(const LeftOutRows& rows, const Catalog& catalog, Batch& batch) {
  if (rows.count() == 0) return;
  const std::vector<int64_t> numbers = row_numbers(batch, catalog);
  if (std::ranges::none_of(numbers, [&](int64_t number) { return rows.has(number); })) return;
  const int64_t first = catalog.first_row_of(batch.slice);
  Batch rest;
  int64_t row = 0;
  int64_t rows_kept = 0;
  int64_t next = 0;  // In the slice, the row after the last one that was kept.
  for (const Block& block : batch.blocks) {
    std::vector<RowOf> kept;
    for (int64_t i = 0; i < block.rows; ++i, ++row) {
      if (rows.has(numbers[row])) continue;
      kept.push_back({&block, i});
      const int64_t place = numbers[row] - first;
      if (place > next) rest.gaps.push_back({next, place - next});
      next = place + 1;
      rest.note_origin(rows_kept++, batch.position_of(row));
    }
    if (!kept.empty())
      rest.blocks.push_back(std::ssize(kept) == block.rows ? block : gather_rows(kept));
  }
  if (batch.slice.rows > next) rest.gaps.push_back({next, batch.slice.rows - next});
  batch.dropped = batch.slice.rows - rows_kept;
  batch.blocks = std::move(rest.blocks);
  batch.origins = std::move(rest.origins);
  batch.gaps = std::move(rest.gaps);
}

}  // namespace glmfeed::data
