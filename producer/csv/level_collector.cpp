#include "producer/csv/level_collector.hpp"

#include "producer/csv/cells.hpp"

namespace glmfeed {
namespace {

void count_cells(LevelTally& tally, std::string_view content, int64_t count) {
  if (!is_missing_number(content)) (is_number(content) ? tally.numbers : tally.words) += count;
}

}  // namespace

LevelCollector::LevelCollector(const CsvColumns& columns, Missing missing)
    : columns_(columns), missing_(missing) {
  for (size_t cell = 0; cell < columns.cells().size(); ++cell) {
    const Input* input = columns.cells()[cell].input;
    if (input == nullptr || !input->is_open()) continue;
    open_.push_back({cell, input->kind == InputKind::category ? max_levels : max_guessed_levels});
  }
}

void LevelCollector::add(std::string_view record) {
  const char delimiter = columns_.header().delimiter();
  std::string_view rest = record;
  size_t cell = 0;
  for (Open& open : open_) {
    for (; cell < open.cell; ++cell) {
      const size_t length = cell_length(rest, delimiter);
      if (length == rest.size()) return;  // Reading the row will name its fault.
      rest.remove_prefix(length + 1);
    }
    const std::string_view content = cell_content(rest.substr(0, cell_length(rest, delimiter)));
    const int32_t code = open.spellings.find(content);
    code >= 0 ? static_cast<void>(++open.counts[code]) : add_new(open, content, record);
  }
}

void LevelCollector::add_new(Open& open, std::string_view content, std::string_view record) const {
  if (is_missing_level(content)) return;
  if (std::ssize(open.counts) > open.most_levels ||
      (missing_ != Missing::keep && columns_.is_dropped(record))) {
    return count_cells(open.tally, content, 1);
  }
  open.spellings.add(content);
  open.counts.push_back(1);
}

std::vector<LevelTally> LevelCollector::finish() {
  std::ranges::sort(open_, {}, [&](const Open& open) { return columns_.cells()[open.cell].input; });
  std::vector<LevelTally> tallies;
  for (Open& open : open_) {
    for (size_t i = 0; i < open.counts.size(); ++i) {
      const std::string& content = open.spellings.levels()[i];
      count_cells(open.tally, content, open.counts[i]);
      open.tally.levels.push_back(columns_.cells()[open.cell].format.level(content));
    }
    tallies.push_back(std::move(open.tally));
  }
  return tallies;
}

}  // namespace glmfeed
