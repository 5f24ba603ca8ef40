#include "producer/text.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>

namespace glmfeed {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string in_quotes(std::string_view text) { return fmt::format("\"{}\"", printable(text, 40)); }

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto result = fast_float::from_chars(text.data(), end, value);
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
  return value;
}

int64_t start_of_text(const File& file) {
  const Bytes head = file.read(0, 32 * kibibyte);
  const std::string_view text = head.text();
  const auto refuse = [&](std::string_view what, std::string_view advice) {
    throw input_error("{}: the file {}; {}", file.name(), what, advice);
  };
  if (text.starts_with("\x1f\x8b") || text.starts_with("\x28\xb5\x2f\xfd") ||
      text.starts_with("PK\x03\x04")) {
    refuse("is compressed", "unpack it first");
  }
  if (text.find('\0') != std::string_view::npos) {
    refuse("is UTF-16 or not text at all", "save it as UTF-8");
  }
  const size_t first_return = text.find('\r');
  if (text.find('\n') == std::string_view::npos && first_return != std::string_view::npos &&
      first_return + 1 < text.size()) {
    refuse("ends its lines with carriage returns alone", "save it with LF or CRLF line ends");
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  return text.starts_with(byte_order_mark) ? std::ssize(byte_order_mark) : 0;
}

Bytes read_chunk_lines(const File& file, const FileEntry& entry, const TextChunk& chunk) {
  const int64_t begin =
      chunk.begin == entry.text_begin ? chunk.begin : file.next_line(chunk.begin - 1);
  if (begin >= chunk.end) return {};
  return file.read(begin, file.next_line(chunk.end - 1) - begin);
}

}  // namespace glmfeed
