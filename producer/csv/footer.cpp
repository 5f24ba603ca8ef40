#include "producer/csv/footer.hpp"

#include <array>
#include <utility>

namespace glmfeed {
namespace {

constexpr int64_t tail_bytes = 16 * kibibyte;
constexpr int64_t most_footer_lines = 8;  // Means and notes may follow a total.

Bytes read_tail(const TextFile& file, const CsvHeader& header, int64_t end, int64_t most_bytes) {
  const int64_t begin = std::clamp(end - most_bytes, std::min(header.entry().text_begin, end), end);
  return file.read(begin, end - begin);
}

// Removes the last line that has cells from `text`, and those below it. Returns that line.
std::string_view take_last_row(std::string_view& text, const CsvHeader& header) {
  while (!text.empty()) {
    const size_t start = text.size() < 2 ? 0 : text.rfind('\n', text.size() - 2) + 1;
    std::string_view rest = text.substr(start);
    text.remove_suffix(rest.size());
    const std::string_view line = take_line(rest);
    if (has_cells(line) || (header.own_columns() == 1 && line == "\"\"")) return line;
  }
  return {};
}

// Words that name a total wherever they stand in a row, unlike the others below.
bool is_total(std::string_view word) {
  const std::string_view name = trim(word.substr(0, word.find_first_of(":(")));
  constexpr std::array names{"total", "totals", "grand total", "subtotal", "summe", "gesamt"};
  return std::ranges::count(names, name) > 0;
}

// The cell by which a row is named as a total, in lower case, or else nothing. Row numbers may
// stand before a plain "Sum" or "All".
std::string total_name(std::string_view line, const CsvHeader& header, bool may_be_plain) {
  std::string record;
  standardize(line, header.syntax(), record);
  std::vector<std::string_view> cells;
  split_cells(record, header.delimiter(), header.own_columns(), cells);
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string_view content = cell_content(cells[i]);
    if (content.empty() || (i == 0 && header.names()[0].empty() && is_number(content))) continue;
    const bool is_first = std::exchange(may_be_plain, false);
    if (content[0] < 'A') continue;
    std::string word = lower_case(content);
    if (is_total(word) || (is_first && (word == "sum" || word == "all"))) return word;
  }
  return "";
}

}  // namespace

FileEntry measure_footer(const TextFile& file, const CsvHeader& header, int64_t lines,
                         const Root& root) {
  FileEntry entry = header.entry();
  // In a file of one column, an empty line is a row unless it is below the last.
  if (lines == 0 && header.own_columns() > 1) return entry;
  if (entry.packed) entry.unpacked_bytes = file.measure(root);
  for (int64_t size = tail_bytes;; size *= 4) {
    const Bytes tail = read_tail(file, header, entry.text_end(), size);
    std::string_view text = tail.text();
    for (int64_t i = 0; i < lines && !text.empty(); ++i) take_last_row(text, header);
    const std::string_view last = take_last_row(text, header);
    if (!last.empty() || tail.size() < size) {
      const size_t stop =
          last.empty() ? 0
                       : std::min(tail.text().find('\n', text.size()), tail.text().size() - 1) + 1;
      entry.footer_bytes = tail.size() - static_cast<int64_t>(stop);
      return entry;
    }
    if (size >= max_record_bytes) {
      throw input_error("{}: the footer is longer than the limit of {} MiB", file.name(),
                        max_record_bytes / mebibyte);
    }
  }
}

std::optional<std::string> find_totals(const TextFile& file, const CsvHeader& header, int64_t end) {
  // A wide table's last row may be longer than the usual tail.
  const Bytes tail =
      read_tail(file, header, end, std::max<int64_t>(tail_bytes, 128 * header.own_columns()));
  std::string_view text = tail.text();
  std::string word;
  int64_t lines = 0;
  while (word.empty() && lines < most_footer_lines && has_cells(text)) {
    const bool is_last = lines++ == 0;
    word = total_name(take_last_row(text, header), header, is_last);
  }
  if (word.empty() || !has_cells(text)) return std::nullopt;
  while (!text.empty()) {  // A name that recurs is a level.
    if (total_name(take_last_row(text, header), header, true) == word) return std::nullopt;
  }
  return fmt::format(
      "{}: {} is named {}, like a row of totals; --skip-footer {} leaves it out, and "
      "--skip-footer 0 keeps it",
      file.name(), lines == 1 ? "the last row" : fmt::format("row {} from the end", lines),
      in_quotes(word), lines);
}

}  // namespace glmfeed
