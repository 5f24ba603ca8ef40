// A cache of recently fetched ranges ("windows") of remote objects, which serves small reads.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/bytes.hpp"

namespace glmfeed::producer {

struct Window {
  int64_t begin = 0;
  Bytes bytes;

  [[nodiscard]] int64_t end() const { return begin + bytes.size(); }
};

// Evicts the least recently used window. Thread-safe.
class WindowCache {
 public:
  // Room for the starts of a thousand files, and for the largest file that a server may send whole
  // when asked for a range.
  static constexpr int64_t capacity_bytes = 128 * mebibyte;

  // The last window of the object that starts at `offset` or before it.
  std::optional<Window> before(const std::string& object, int64_t offset);
  // Replaces the windows that start within the new one.
  void add(const std::string& object, const Window& window);
  void drop(const std::string& object, int64_t begin);

 private:
  using Key = std::pair<std::string, int64_t>;
  struct Entry {
    Bytes bytes;
    std::list<Key>::iterator place;
  };
  using Entries = std::map<Key, Entry>;

  Entries::iterator erase(Entries::iterator entry);

  std::mutex mutex_;
  Entries entries_;
  std::list<Key> by_age_;
  int64_t bytes_ = 0;
};

}  // namespace glmfeed::producer
