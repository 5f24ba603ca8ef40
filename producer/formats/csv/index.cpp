// The index pass over a CSV file: counts the rows, collects the levels and looks for totals.
#include <set>

#include "producer/formats/csv/totals.hpp"
#include "producer/formats/table/level_codes.hpp"
#include "producer/formats/table/margins.hpp"
#include "producer/formats/text/rows.hpp"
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

// Collects the distinct values of the columns whose kind or levels are not yet known. Unless
// missing values are kept, rows that a fit would drop add no level.
class LevelCollector {
 public:
  explicit LevelCollector(const CsvColumns& columns) : columns_(columns) {
    for (size_t cell = 0; cell < columns.cells.size(); ++cell) {
      const data::Input* input = columns.cells[cell].input;
      if (input != nullptr && input->is_open())
        open_.push_back({cell, input->most_levels(), input->kind == data::InputKind::undecided});
    }
  }

  [[nodiscard]] bool is_needed() const { return !open_.empty(); }

  // A row's levels are all located before any is searched for, so that cache misses overlap.
  void add(const RecordReader& reader) {
    const std::string_view record = reader.record();
    const size_t found = locate_cells(record, reader.readable_end());
    is_dropped_.reset();
    for (OpenColumn& open : std::span(open_).first(found)) {
      const int32_t code = open.spellings.find(open.content, open.key);
      if (code < 0) {
        add_new(open, record);
      } else if (open.is_guessed) {
        ++open.counts[code];
      }
    }
  }

  // Adds the tallies, in the order of the manifest's inputs, and any warnings.
  void finish(wire::TextIndex& index) {
    std::ranges::sort(open_, {},
                      [&](const OpenColumn& open) { return columns_.cells[open.cell].input; });
    for (OpenColumn& open : open_) {
      const auto& [input, format] = columns_.cells[open.cell];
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
        index.warnings.push_back(fmt::format(
            "column {0}: the quoted \"{1}\" is read as a level, but its row quotes every "
            "cell; [[na_values='{1}']] makes it missing",
            in_quotes(input->name), mark));
      }
      index.tallies.push_back(std::move(open.tally));
    }
  }

 private:
  struct OpenColumn {
    void take(std::string_view text, const char* readable) {
      content = written = text;
      if (text.empty() || text.front() <= '"' || text.back() <= '"') content = cell_content(text);
      key = data::LevelKey::of(content, readable);
      spellings.prefetch(key);
    }

    size_t cell = 0;
    int64_t most_levels = 0;
    bool is_guessed = false;  // Only a guess at its kind needs to know how often each level occurs.
    data::LevelTable spellings;
    std::vector<int64_t> counts;
    wire::LevelTally tally;  // Counts the cells that are not in `spellings`.
    std::set<std::string, std::less<>> quoted_marks;  // Such as "NA", a level in a text column.
    bool quotes_numbers = false;  // Quotes around numbers too, so "NA" is ambiguous.
    // The current row's cell.
    std::string_view written;
    std::string_view content;
    data::LevelKey key{};
  };

  // Sets the current cell of each open column, and returns how many of them the row has.
  size_t locate_cells(std::string_view record, const char* readable) {
    const char delimiter = columns_.delimiter();
    const bool has_quotes = record.find('"') != std::string_view::npos;
    std::string_view rest = record;
    const auto next_length = [&]() -> size_t {
      if (has_quotes) return cell_length(rest, delimiter);
      const char* const end = rest.data() + rest.size();
      return unquoted_cell_end(rest.data(), end, readable, delimiter) - rest.data();
    };
    size_t cell = 0;
    const size_t own = columns_.own_columns();
    for (OpenColumn& open : open_) {
      if (open.cell >= own) {
        const std::string_view key = columns_.key_cells()[open.cell - own];
        open.take(key, key.end());
        continue;
      }
      if (!has_quotes && cell < open.cell) skip_toward_cell(rest, delimiter, cell, open.cell);
      for (; cell < open.cell; ++cell) {
        const size_t length = next_length();
        if (length == rest.size()) return &open - open_.data();  // The parser reports a short row.
        rest.remove_prefix(length + 1);
      }
      const size_t length = next_length();
      open.take(rest.substr(0, length), readable);
      const bool has_more = length < rest.size();
      rest.remove_prefix(length + (has_more ? 1 : 0));
      cell += has_more ? 1 : 0;
    }
    return open_.size();
  }

  bool is_dropped(std::string_view record) {
    if (!is_dropped_)
      is_dropped_ = columns_.dataset.missing != data::Missing::keep && columns_.is_dropped(record);
    return *is_dropped_;
  }

  [[gnu::noinline]] void add_new(OpenColumn& open, std::string_view record) {
    const std::string_view content = open.content;
    if (columns_.is_missing_word(open.written) || open.quoted_marks.contains(content)) return;
    if (std::ssize(open.counts) > open.most_levels || is_dropped(record)) {
      return count_cells(open.tally, content, 1);
    }
    if (is_missing_level(content)) {
      open.quoted_marks.emplace(content);
      open.quotes_numbers = quotes_every_cell(record, columns_.delimiter());
      return;
    }
    open.spellings.add(content);
    open.counts.push_back(1);
  }

  const CsvColumns& columns_;
  std::vector<OpenColumn> open_;
  std::optional<bool> is_dropped_;  // Of the current row.
};

// Throws if the chunk has rows of totals, or only warns when a fitted model predicts for them.
// The file's end comes from the segments, since a packed file's size is unknown until it is read.
void check_totals(const TextFile& file, const CsvColumns& columns, const wire::TextChunk& chunk,
                  const Root& root, SubtotalFinder& subtotals, wire::TextIndex& found) {
  const bool ends_file = chunk.end >= columns.manifest.files[chunk.file].rows_end();
  std::optional<std::string> totals;
  if (ends_file && !columns.dataset.csv.skip_footer) {
    int64_t end = found.begin.value_or(chunk.begin);
    for (const wire::TextSegment& segment : found.segments) end += segment.bytes;
    totals = find_last_total(file, columns, end);
  }
  if (!totals) totals = subtotals.finish(ends_file);
  if (!totals && ends_file && chunk.file == 0)
    totals = find_margins(columns.manifest, columns.dataset, root);
  if (!totals) return;
  if (columns.dataset.known_inputs.empty()) throw input_error("{}", *totals);
  found.warnings.push_back(std::move(*totals));
}

}  // namespace

wire::TextIndex index_csv(const TextFile& file, const CsvColumns& columns,
                          const wire::TextChunk& chunk, const Root& root,
                          const std::stop_token& stop) {
  LevelCollector collector(columns);
  int64_t empty_rows = 0;
  SubtotalFinder subtotals(columns, chunk.begin == columns.entry().text_begin);
  const auto count = [&](const RecordReader& reader, wire::TextSegment& segment) {
    const std::string_view record = reader.record();
    if (!columns.is_row(record)) {
      empty_rows += !has_cells(record) && record.find(columns.delimiter()) != record.npos ? 1 : 0;
      return;
    }
    ++segment.rows;
    subtotals.add(reader);
    if (collector.is_needed()) collector.add(reader);
  };
  wire::TextIndex found = index_records(file, columns.syntax(), chunk, stop, count);
  found.empty_rows = empty_rows;
  collector.finish(found);
  if (columns.dataset.csv.skip_footer != 0 && found.fault.empty()) {
    check_totals(file, columns, chunk, root, subtotals, found);
  }
  return found;
}

}  // namespace glmfeed::producer
