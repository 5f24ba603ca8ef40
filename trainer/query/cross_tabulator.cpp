#include "trainer/query/cross_tabulator.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/parallel.hpp"
#include "design/row_expansion.hpp"

namespace glmfeed::trainer {
namespace {

// Over all tables, this many new pairs may wait before any table merges its own.
constexpr size_t free_waiting = 1 << 21U;

bool is_small_table(int64_t major_levels, int64_t minor_levels, int64_t rows) {
  const int64_t cells = std::clamp<int64_t>(rows / 4, 1 << 12U, 1 << 18U);
  return major_levels * minor_levels <= cells || minor_levels <= 16;
}

// A few values are quickest to place by counting the smaller ones, which takes no branch.
void sort_distinct(std::span<int32_t> values) {
  constexpr size_t few = 16;
  if (values.size() > few) return void(std::ranges::sort(values));
  std::array<int32_t, few> padded{};
  padded.fill(INT32_MAX);
  std::ranges::copy(values, padded.begin());
  for (const int32_t value : std::span(padded).first(values.size())) {
    int32_t smaller = 0;
    for (const int32_t other : padded) smaller += other < value ? 1 : 0;
    values[smaller] = value;
  }
}

}  // namespace

CrossTabulator::CrossTabulator(const design::Design& design, int64_t rows, int64_t threads,
                               int64_t most_pairs)
    : threads_(threads),
      most_pairs_(most_pairs),
      tables_(std::make_shared<CrossTables>(empty_cross_tables(TableLayout(design)))) {
  int64_t spare_cells = most_pairs / 4;
  for (size_t number = 0; number < tables_->size(); ++number) {
    CrossTable& table = (*tables_)[number];
    const int64_t levels = std::ssize(table.starts) - 1;
    const int64_t cells = levels * table.minor_levels;
    if (!is_small_table(levels, table.minor_levels, rows) || cells > spare_cells) {
      open_.push_back({number});
      continue;
    }
    spare_cells -= cells;
    table.partners.resize(cells);
    for (int64_t level = 0; level < levels; ++level) {
      table.starts[level + 1] = (level + 1) * table.minor_levels;
      std::iota(table.partners.begin() + table.starts[level],
                table.partners.begin() + table.starts[level + 1], 0);
    }
  }
}

void CrossTabulator::add(const data::Batch& batch) {
  const int position = data::find_tensor(batch.schema, data::codes_name);
  for_each_index(open_.size(), threads_, [&](size_t i) {
    const CrossTable& table = (*tables_)[open_[i].number];
    auto& waiting = open_[i].waiting;
    for (const data::Block& block : batch.blocks) {
      const data::Tensor& codes = block.tensors[position];
      const int32_t* row = codes.values.as<int32_t>().data();
      for (int64_t left = codes.rows; left > 0; --left, row += codes.columns) {
        const int32_t major = row[table.major];
        const int32_t minor = row[table.minor];
        if (major < 0 || minor < 0 || major + size_t{1} >= table.starts.size() ||
            minor >= table.minor_levels) {
          design::RowInputs::refuse_code();
        }
        waiting.emplace_back(major, minor);
      }
      // A merge rewrites the table, so it waits until the new pairs outweigh that.
      if (waiting.size() >
          std::max(table.partners.size() + table.starts.size(), free_waiting / open_.size()))
        merge(open_[i]);
    }
  });
  give_up_if_too_many();
}

// A counting sort by the major level, and then a sort of each level's distinct partners.
void CrossTabulator::merge(OpenTable& open) {
  CrossTable& table = (*tables_)[open.number];
  const auto levels = static_cast<int32_t>(table.starts.size() - 1);
  std::vector<int64_t> ends(levels + 1);
  for (const auto& [major, minor] : open.waiting) ++ends[major + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<int32_t> sorted(open.waiting.size());
  for (const auto& [major, minor] : open.waiting) sorted[ends[major]++] = minor;
  open.waiting.clear();

  std::vector<int32_t> partners;
  partners.reserve(std::min(table.partners.size() + sorted.size(),
                            2 * table.partners.size() + free_waiting / open_.size()));
  std::vector<int32_t> last_major(table.minor_levels, -1);
  for (int32_t level = 0; level < levels; ++level) {
    const int64_t first = std::ssize(partners);
    const auto take = [&](const std::vector<int32_t>& minors, int64_t begin, int64_t end) {
      for (const int32_t minor : std::span(minors).subspan(begin, end - begin)) {
        if (std::exchange(last_major[minor], level) != level) partners.push_back(minor);
      }
    };
    take(table.partners, std::exchange(table.starts[level], first), table.starts[level + 1]);
    const size_t known = partners.size();
    take(sorted, level == 0 ? 0 : ends[level - 1], ends[level]);
    if (partners.size() > known) sort_distinct(std::span(partners).subspan(first));
  }
  table.starts[levels] = std::ssize(partners);
  table.partners = std::move(partners);
}

void CrossTabulator::give_up_if_too_many() {
  if (!tables_ || count_pairs(*tables_) <= most_pairs_) return;
  tables_.reset();
  open_.clear();
}

std::shared_ptr<const CrossTables> CrossTabulator::finish() {
  for_each_index(open_.size(), threads_, [&](size_t i) { merge(open_[i]); });
  give_up_if_too_many();
  return tables_;
}

}  // namespace glmfeed::trainer
