// The one exception type, which says whose fault a failure is and so decides the exit code.
#pragma once

#include <fmt/format.h>

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace glmfeed {

enum class Fault {
  run,    // The machine, the network or a peer failed. Trying again may work.
  input,  // An option or the data is wrong. Trying again gives the same error.
};

constexpr std::array<std::string_view, 2> names_of(Fault /*tag*/) { return {"run", "input"}; }

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <class... Args>
Error input_error(fmt::format_string<Args...> format, Args&&... args) {
  return {Fault::input, fmt::format(format, std::forward<Args>(args)...)};
}

template <class... Args>
Error run_error(fmt::format_string<Args...> format, Args&&... args) {
  return {Fault::run, fmt::format(format, std::forward<Args>(args)...)};
}

// Text from a file or a peer, shortened and without control characters, for a message.
inline std::string printable(std::string_view text, size_t longest) {
  // Never cut in the middle of a UTF-8 character.
  while (longest > 0 && longest < text.size() && (text[longest] & 0xc0) == 0x80) --longest;
  std::string shown(text.substr(0, longest));
  for (char& character : shown) {
    if (static_cast<unsigned char>(character) < ' ' || character == '\x7f') character = '?';
  }
  return text.size() > longest ? shown + "..." : shown;
}

// Lists the first `most` of `count` items, and says how many more there are.
template <class Item>
std::string some_of(int64_t count, int64_t most, const Item& item) {
  std::string text;
  for (int64_t i = 0; i < count && i < most; ++i) {
    text += (i > 0 ? ", " : "") + printable(item(i), 200);
  }
  return count > most ? fmt::format("{} and {} more", text, count - most) : text;
}

// The message of an exception of the JSON library, without its "[json.exception...]" prefix.
inline std::string json_fault(const std::exception& error) {
  const std::string_view text = error.what();
  return printable(text.starts_with("[json.") ? text.substr(text.find(']') + 2) : text, 200);
}

inline std::string errno_text(int code) { return std::generic_category().message(code); }

}  // namespace glmfeed
