#include "base/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>
#include <utility>

#include "base/error.hpp"
#include "base/field_mentions.hpp"

namespace glmfeed {
namespace {

namespace fs = std::filesystem;

constexpr mode_t default_mode = 0666;
constexpr std::string_view descriptors = "/dev/fd/";

std::string folder_of(const std::string& path) { return fs::path(path).parent_path().string(); }

std::string temporary_name(const std::string& target) {
  return fmt::format("{}/.glmfeed-{:08x}.tmp", folder_of(target), std::random_device()());
}

}  // namespace

AtomicFile::AtomicFile(std::string path, std::string_view field) : path_(std::move(path)) {
  const auto refuse = [&](const std::string& why) {
    return input_error("{}: cannot be written: {}", with_value(field, path_), why);
  };
  struct stat status {};
  const bool exists = ::stat(path_.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) throw refuse(errno_text(errno));
  if (path_.empty() || path_.ends_with('/') || S_ISDIR(status.st_mode))
    throw refuse("it is a folder");
  if (exists && ::access(path_.c_str(), W_OK) != 0) throw refuse(errno_text(errno));
  if (path_ == "/dev/stdout") {
    file_ = Descriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (path_.starts_with(descriptors)) {
    const auto number = std::strtol(path_.c_str() + descriptors.size(), nullptr, 10);
    file_ = Descriptor(exists ? ::fcntl(static_cast<int>(number), F_DUPFD_CLOEXEC, 0) : -1);
  } else if (exists && !S_ISREG(status.st_mode)) {  // Such as /dev/null, which must stay.
    file_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    std::error_code error;
    target_ = fs::weakly_canonical(fs::absolute(path_), error).string();
    if (error) throw refuse(error.message());
    if (!fs::is_directory(folder_of(target_), error)) throw refuse("its folder does not exist");
    open_temporary();
  }
  if (!file_) throw refuse(errno_text(errno));
  if (exists && !target_.empty()) ::fchmod(file_.get(), status.st_mode & ALLPERMS);
}

void AtomicFile::open_temporary() {
  file_ = Descriptor(
      ::open(folder_of(target_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, default_mode));
  if (file_) return;
  std::string name = temporary_name(target_);
  file_ = Descriptor(::open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, default_mode));
  if (file_) temporary_ = std::move(name);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::fail() const {
  throw run_error("{}: cannot be written: {}", path_, errno_text(errno));
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::commit() {
  if (target_.empty()) return;
  if (::fsync(file_.get()) != 0) fail();
  if (temporary_.empty()) {
    std::string name = temporary_name(target_);
    const std::string open_file = fmt::format("/proc/self/fd/{}", file_.get());
    if (::linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
      fail();
    temporary_ = std::move(name);
  }
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_.clear();
  // So that the new name outlasts a crash of the machine, where the file system can promise that.
  ::fsync(Descriptor(::open(folder_of(target_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

}  // namespace glmfeed
