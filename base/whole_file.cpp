#include "base/whole_file.hpp"

#include <fcntl.h>

#include <array>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace glmfeed {

std::string read_whole_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw input_error("{}: cannot be opened: {}", path, errno_text(errno));
  std::string text;
  std::array<char, 65536> piece{};
  for (ssize_t count = 0; (count = ::read(file.get(), piece.data(), piece.size())) != 0;) {
    if (count > 0) text.append(piece.data(), count);
    if (count > 0 || errno == EINTR) continue;
    throw input_error("{}: cannot be read: {}", path, errno_text(errno));
  }
  return text;
}

}  // namespace glmfeed
