#include "producer/formats/csv/level_collector.hpp"

#include "producer/formats/csv/cells.hpp"
#include "producer/formats/text/swar.hpp"

namespace glmfeed::producer {
namespace {

void count_cells(wire::LevelTally& tally, std::string_view content, int64_t count) {
  if (!is_missing_number(content)) (is_number(content) ? tally.numbers : tally.words) += count;
}

// Skips eight bytes at a time, counting delimiters in `cell`, and stops before cell `wanted`.
void skip_toward_cell(std::string_view& rest, char delimiter, size_t& cell, size_t wanted) {
  for (; rest.size() >= sizeof(uint64_t); rest.remove_prefix(sizeof(uint64_t))) {
    const uint64_t found = swar::equal_bytes(swar::load(rest.data()), delimiter);
    const size_t count = (found >> 7U) * swar::ones >> 56U;
    if (cell + count >= wanted) return;
    cell += count;
  }
}

bool quotes_every_cell(std::string_view record, char delimiter) {
  const auto cells = cells_of(record, delimiter);
  return std::ranges::all_of(cells, is_quoted, trim) &&
         std::ranges::any_of(cells, is_number, cell_content);
}

}  // namespace

inline void LevelCollector::add_cell(OpenColumn& open, std::string_view cell,
                                     std::string_view record) const {
  const int32_t code = open.spellings.find(cell_content(cell));
  code >= 0 ? static_cast<void>(++open.counts[code]) : add_new(open, cell, record);
}

LevelCollector::LevelCollector(const CsvColumns& columns, data::Missing missing)
    : columns_(columns), missing_(missing) {
  for (size_t cell = 0; cell < columns.cells().size(); ++cell) {
    const data::Input* input = columns.cells()[cell].input;
    if (input == nullptr || !input->is_open()) continue;
    open_.push_back({cell, input->kind == data::InputKind::category ? data::max_levels
                                                                    : data::max_guessed_levels});
  }
}

void LevelCollector::add(std::string_view record) {
  const char delimiter = columns_.header().delimiter();
  const bool has_quotes = record.find('"') != std::string_view::npos;
  std::string_view rest = record;
  const auto next_length = [&]() -> size_t {
    if (has_quotes) return cell_length(rest, delimiter);
    return swar::find(rest.data(), rest.data() + rest.size(), delimiter) - rest.data();
  };
  size_t cell = 0;
  const size_t own = columns_.header().own_columns();
  for (OpenColumn& open : open_) {
    if (open.cell >= own) {
      add_cell(open, columns_.header().key_cells()[open.cell - own], record);
      continue;
    }
    if (!has_quotes && cell < open.cell) skip_toward_cell(rest, delimiter, cell, open.cell);
    for (; cell < open.cell; ++cell) {
      const size_t length = next_length();
      if (length == rest.size()) return;  // The row is short, which the parser will report.
      rest.remove_prefix(length + 1);
    }
    const size_t length = next_length();
    add_cell(open, rest.substr(0, length), record);
    const bool has_more = length < rest.size();
    rest.remove_prefix(length + (has_more ? 1 : 0));
    cell += has_more ? 1 : 0;
  }
}

void LevelCollector::add_new(OpenColumn& open, std::string_view cell,
                             std::string_view record) const {
  const std::string_view content = cell_content(cell);
  if (columns_.header().is_missing_word(cell) || open.quoted_marks.contains(content)) return;
  if (std::ssize(open.counts) > open.most_levels ||
      (missing_ != data::Missing::keep && columns_.is_dropped(record))) {
    return count_cells(open.tally, content, 1);
  }
  if (is_missing_level(content)) {
    open.quoted_marks.emplace(content);
    open.quotes_numbers = quotes_every_cell(record, columns_.header().delimiter());
    return;
  }
  open.spellings.add(content);
  open.counts.push_back(1);
}

void LevelCollector::finish(wire::TextIndex& index) {
  std::ranges::sort(open_, {},
                    [&](const OpenColumn& open) { return columns_.cells()[open.cell].input; });
  for (OpenColumn& open : open_) {
    const auto& [input, format] = columns_.cells()[open.cell];
    int64_t likely_marks = 0;
    for (size_t i = 0; i < open.counts.size(); ++i) {
      const std::string& content = open.spellings.levels()[i];
      if (is_likely_mark(content)) {
        likely_marks += open.counts[i];
      } else {
        count_cells(open.tally, content, open.counts[i]);
      }
      open.tally.levels.push_back(format.level(content));
    }
    // In a numeric column, likely marks of a missing value are neither levels nor text. A column
    // whose first rows were booleans has levels already, and counts as numeric.
    if ((open.tally.numbers > 0 && open.tally.words == 0) || !input->levels.empty()) {
      open.quoted_marks.clear();
    } else {
      open.tally.words += likely_marks;
    }
    for (const std::string& mark : open.quoted_marks) {
      open.tally.levels.push_back(mark);
      if (!open.quotes_numbers || open.tally.words == 0) continue;
      index.warnings.push_back(
          fmt::format("column {0}: the quoted \"{1}\" is read as a level, but its row quotes every "
                      "cell; [[na_values='{1}']] makes it missing",
                      in_quotes(input->name), mark));
    }
    index.tallies.push_back(std::move(open.tally));
  }
}

}  // namespace glmfeed::producer
