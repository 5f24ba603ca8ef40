#include "producer/formats/csv/footer.hpp"

namespace glmfeed::producer {

Bytes read_tail(const TextFile& file, const CsvHeader& header, int64_t end, int64_t most_bytes) {
  const int64_t begin = std::clamp(end - most_bytes, std::min(header.entry().text_begin, end), end);
  return file.read(begin, end - begin);
}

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

data::FileEntry measure_footer(const TextFile& file, const CsvHeader& header, int64_t lines,
                               const Root& root) {
  data::FileEntry entry = header.entry();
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

}  // namespace glmfeed::producer
