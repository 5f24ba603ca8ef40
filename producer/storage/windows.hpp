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
  std::optional<Window> before(const std::string& object, int64_t offset) {
    const std::scoped_lock lock(mutex_);
    auto found = entries_.upper_bound({object, offset});
    if (found == entries_.begin() || (--found)->first.first != object) return std::nullopt;
    by_age_.splice(by_age_.end(), by_age_, found->second.place);
    return Window{found->first.second, found->second.bytes};
  }

  // Replaces the windows that start within the new one.
  void add(const std::string& object, const Window& window) {
    if (window.bytes.size() == 0) return;
    const Key key{object, window.begin};
    const Key end{object, window.end()};
    const std::scoped_lock lock(mutex_);
    for (auto old = entries_.lower_bound(key); old != entries_.end() && old->first < end;) {
      old = erase(old);
    }
    entries_[key] = {window.bytes, by_age_.insert(by_age_.end(), key)};
    bytes_ += window.bytes.size();
    while (bytes_ > capacity_bytes) erase(entries_.find(by_age_.front()));
  }

  void drop(const std::string& object, int64_t begin) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find({object, begin}); found != entries_.end()) erase(found);
  }

 private:
  using Key = std::pair<std::string, int64_t>;
  struct Entry {
    Bytes bytes;
    std::list<Key>::iterator place;
  };
  using Entries = std::map<Key, Entry>;

  Entries::iterator erase(Entries::iterator entry) {
    bytes_ -= entry->second.bytes.size();
    by_age_.erase(entry->second.place);
    return entries_.erase(entry);
  }

  std::mutex mutex_;
  Entries entries_;
  std::list<Key> by_age_;
  int64_t bytes_ = 0;
};

}  // namespace glmfeed::producer
