#include "producer/storage/file_set.hpp"

#include "base/error.hpp"
#include "producer/storage/digest.hpp"

namespace glmfeed::producer {

File FileSet::open(int64_t index) const {
  const data::FileEntry& entry = entries_.at(index);
  File file(root_, entry.path);
  if (file.size() != entry.bytes) {
    throw input_error(
        "{}: the file has {} bytes, but had {} when the run began: it changed, or "
        "producers see different data",
        entry.path, file.size(), entry.bytes);
  }
  LastSeen& last = last_seen_[index];
  const std::scoped_lock lock(last.mutex);
  if (last.version && last.version != file.version()) {
    throw input_error("{}: the file changed during the run", entry.path);
  }
  // A new stamp alone may be harmless, as after chmod, or a copy that kept the time.
  const std::string stamp = file.stamp() + " " + file.place();
  if (!last.version || last.stamp != stamp) check_digest(entry, root_);
  last.version = file.version();
  last.stamp = stamp;
  return file;
}

}  // namespace glmfeed::producer
