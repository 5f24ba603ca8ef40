#include "producer/csv/footer.hpp"

#include <array>

#include "producer/csv/cells.hpp"

namespace glmfeed {
namespace {

Bytes read_tail(const TextFile& file, const FileEntry& entry, int64_t most_bytes) {
  const int64_t begin = std::max(entry.text_begin, entry.bytes - most_bytes);
  return file.read(begin, entry.bytes - begin);
}

// Removes the last line that has cells from `text`, and returns it.
std::string_view take_last_row(std::string_view& text) {
  while (!text.empty()) {
    const size_t start = text.size() < 2 ? 0 : text.rfind('\n', text.size() - 2) + 1;
    std::string_view rest = text.substr(start);
    text.remove_suffix(rest.size());
    if (const std::string_view line = take_line(rest); has_cells(line)) return line;
  }
  return {};
}

std::string first_word(std::string_view record, char delimiter) {
  std::vector<std::string_view> cells;
  split_cells(record, delimiter, 4, cells);
  std::erase(cells, "");
  return cells.empty() ? "" : lower_case(cells[0]);
}

}  // namespace

int64_t measure_footer(const TextFile& file, const FileEntry& entry, int64_t lines) {
  if (lines == 0) return 0;
  if (entry.packed) {
    throw input_error("{}: --skip-footer needs a file that is not compressed, UTF-16 or CR-ended",
                      file.name());
  }
  const Bytes tail = read_tail(file, entry, 64 * mebibyte);
  std::string_view text = tail.text();
  for (int64_t i = 0; i < lines && !text.empty(); ++i) take_last_row(text);
  return tail.size() - std::ssize(text);
}

void refuse_totals(const TextFile& file, const FileEntry& entry, char delimiter) {
  if (entry.packed) return;
  const Bytes tail = read_tail(file, entry, 16 * kibibyte);
  std::string_view text = tail.text();
  const std::string word = first_word(take_last_row(text), delimiter);
  constexpr std::array names{"total", "totals", "total:", "grand total",
                             "sum",   "all",    "summe",  "gesamt"};
  if (std::ranges::count(names, word) == 0 || !has_cells(text)) return;
  while (!text.empty()) {
    if (first_word(take_last_row(text), delimiter) == word) return;
  }
  throw input_error(
      "{}: the last row is named {}, like a row of totals; --skip-footer 1 leaves it out, and "
      "--skip-footer 0 keeps it",
      file.name(), in_quotes(word));
}

}  // namespace glmfeed
