#include "producer/text.hpp"

#include <fast_float/fast_float.h>

#include <bit>
#include <clocale>
#include <cwctype>

namespace glmfeed {
namespace {

bool is_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    if (lead < 0x80) continue;
    if (lead < 0xc2 || lead > 0xf4) return false;
    // These ranges leave out overlong forms, surrogates, and what lies beyond Unicode.
    int least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (int left = std::countl_one(lead) - 1; left > 0; --left, least = 0x80, most = 0xbf) {
      const int next = at < text.size() ? static_cast<uint8_t>(text[at++]) : 0;
      if (next < least || next > most) return false;
    }
  }
  return true;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
  }
  return lower;
}

void append_utf8(std::string& text, char32_t code_point) {
  const unsigned tail = code_point < 0x80      ? 0
                        : code_point < 0x800   ? 1
                        : code_point < 0x10000 ? 2
                                               : 3;
  text += static_cast<char>((tail == 0 ? 0 : 0xff80U >> tail) | code_point >> (6 * tail));
  for (unsigned i = tail; i-- > 0;)
    text += static_cast<char>(0x80U | (code_point >> (6 * i) & 63U));
}

std::string as_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string(text);
  // From 0x80 to 0x9f. All other bytes are their own code points.
  constexpr std::u16string_view special = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
  static_assert(special.size() == 32);
  std::string converted;
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    append_utf8(converted, byte >= 0x80 && byte < 0xa0 ? special[byte - 0x80] : byte);
  }
  return converted;
}

std::string folded(std::string_view name) {
  static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::string text = lower_case(as_utf8(trim(name)));
  if (std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; })) return text;
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const int ones = std::countl_one(static_cast<uint8_t>(text[at]));
    char32_t code = text[at++] & (0x7f >> ones);
    for (int i = 1; i < ones; ++i) code = code << 6U | (text[at++] & 63);
    if (ones > 0 && unicode != nullptr) code = ::towlower_l(::towupper_l(code, unicode), unicode);
    code == U'ß' ? static_cast<void>(result += "ss") : append_utf8(result, code);
  }
  return result;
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
