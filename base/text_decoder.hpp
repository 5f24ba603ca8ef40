// Converts text in another encoding to UTF-8, by the C library's iconv.
#pragma once

#include <iconv.h>

#include <cerrno>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace glmfeed {

class Decoder {
 public:
  explicit Decoder(const char* encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      throw run_error("the C library cannot convert from {}; install its gconv modules", encoding);
    }
    converter_.reset(converter);
  }

  // Moves characters from `input` to `text`, up to one that is invalid or cut short.
  void convert(std::string_view& input, std::string& text) {
    for (bool is_full = true; is_full;) {
      char* from = const_cast<char*>(input.data());
      char* to = buffer_.data();
      size_t left = input.size();
      size_t room = buffer_.size();
      is_full = iconv(converter_.get(), &from, &left, &to, &room) != 0 && errno == E2BIG;
      input.remove_prefix(input.size() - left);
      text.append(buffer_.data(), to);
    }
  }

 private:
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string buffer_ = std::string(32768, '\0');
};

}  // namespace glmfeed
