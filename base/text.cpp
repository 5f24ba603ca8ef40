#include "base/text.hpp"

#include <fast_float/fast_float.h>
#include <utf8proc.h>

#include <memory>

#include "base/text_decoder.hpp"

namespace glmfeed {
namespace {

// Composes to normal form C, so that a name is the same whether or not its accents are stored apart
// from their letters. Returns nothing if the text is not UTF-8.
std::optional<std::string> normalized(std::string_view text, int options) {
  if (is_ascii(text)) return std::string(text);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(mapped, std::free);
  if (size < 0) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(mapped), size);
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
  }
  return lower;
}

std::string as_utf8(std::string_view text) {
  if (auto valid = normalized(text, 0)) return std::move(*valid);
  thread_local Decoder windows("CP1252");
  thread_local Decoder latin("ISO-8859-1");  // For the five bytes that Windows leaves undefined.
  std::string converted;
  for (windows.convert(text, converted); !text.empty(); windows.convert(text, converted)) {
    std::string_view undefined = text.substr(0, 1);
    latin.convert(undefined, converted);
    text.remove_prefix(1);
  }
  return converted;
}

std::string folded(std::string_view name) {
  return normalized(lower_case(as_utf8(trim(name))), UTF8PROC_CASEFOLD).value_or("");
}

std::string in_quotes(std::string_view text) {
  return fmt::format("\"{}\"", printable(as_utf8(text.substr(0, 4096)), 40));
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto result = fast_float::from_chars(text.data(), end, value);
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
  return value;
}

}  // namespace glmfeed
