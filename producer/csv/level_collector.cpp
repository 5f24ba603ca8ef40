#include "producer/csv/level_collector.hpp"

#include "producer/csv/cells.hpp"
#include "producer/lines/words.hpp"

namespace glmfeed {
namespace {

void count_cells(LevelTally& tally, std::string_view content, int64_t count) {
  if (!is_missing_number(content)) (is_number(content) ? tally.numbers : tally.words) += count;
}

// Skips eight bytes at a time, as long as that stays short of the cell `wanted`.
void skip_words(std::string_view& rest, char delimiter, size_t& cell, size_t wanted) {
  for (; rest.size() >= sizeof(uint64_t); rest.remove_prefix(sizeof(uint64_t))) {
    const uint64_t found = words::equal_bytes(words::load(rest.data()), delimiter);
    const size_t count = (found >> 7U) * words::ones >> 56U;
    if (cell + count >= wanted) return;
    cell += count;
  }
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
  const bool has_quotes = record.find('"') != std::string_view::npos;
  std::string_view rest = record;
  const auto next_length = [&]() -> size_t {
    if (has_quotes) return cell_length(rest, delimiter);
    return words::find(rest.data(), rest.data() + rest.size(), delimiter) - rest.data();
  };
  size_t cell = 0;
  for (Open& open : open_) {
    if (!has_quotes && cell < open.cell) skip_words(rest, delimiter, cell, open.cell);
    for (; cell < open.cell; ++cell) {
      const size_t length = next_length();
      if (length == rest.size()) return;  // Reading the row will name its fault.
      rest.remove_prefix(length + 1);
    }
    const size_t length = next_length();
    const std::string_view content = cell_content(rest.substr(0, length));
    const bool has_more = length < rest.size();
    rest.remove_prefix(length + (has_more ? 1 : 0));
    cell += has_more ? 1 : 0;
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
