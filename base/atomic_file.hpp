// An output file that appears whole or not at all.
#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace glmfeed {

class AtomicFile {
 public:
  // Opens a temporary file beside `path`, so that a bad path is found before any work is done.
  // It has no name where the file system allows that, so not even a kill leaves it behind.
  // An error names `field`, which the path came from.
  explicit AtomicFile(std::string path, std::string_view field = "[[output]]");
  ~AtomicFile();

  // The path after following links. Empty for a device or a pipe.
  [[nodiscard]] const std::string& target() const { return target_; }

  void write(std::string_view bytes);
  // Until this returns, an older file at the path is untouched.
  void commit();

 private:
  void open_temporary();
  [[noreturn]] void fail() const;

  std::string path_;
  std::string target_;
  std::string temporary_;  // The temporary file's name, while it has one.
  Descriptor file_;
};

}  // namespace glmfeed
