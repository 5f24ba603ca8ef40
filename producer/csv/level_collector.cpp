#include "producer/csv/level_collector.hpp"

#include "producer/csv/cells.hpp"

namespace glmfeed {
namespace {

void count_cells(LevelTally& tally, std::string_view content, int64_t count) {
  if (!is_missing_number(content)) (is_number(content) ? tally.numbers : tally.words) += count;
}

// Skips eight bytes at a time, as long as that stays short of the cell `wanted`.
void skip_words(std::string_view& rest, char delimiter, size_t& cell, size_t wanted) {
  constexpr uint64_t ones = 0x0101010101010101;
  constexpr uint64_t low_bits = 0x7f * ones;
  for (uint64_t word = 0; rest.size() >= sizeof(word); rest.remove_prefix(sizeof(word))) {
    std::memcpy(&word, rest.data(), sizeof(word));
    word ^= ones * static_cast<uint8_t>(delimiter);
    const uint64_t zeros = ~(((word & low_bits) + low_bits) | word | low_bits) >> 7U;
    const size_t count = zeros * ones >> 56U;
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
  size_t cell = 0;
  for (Open& open : open_) {
    if (!has_quotes) skip_words(rest, delimiter, cell, open.cell);
    for (; cell < open.cell; ++cell) {
      const size_t length = cell_length(rest, delimiter);
      if (length == rest.size()) return;  // Reading the row will name its fault.
      rest.remove_prefix(length + 1);
    }
    const size_t length = cell_length(rest, delimiter);
    const std::string_view content = cell_content(rest.substr(0, length));
    rest.remove_prefix(length);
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
