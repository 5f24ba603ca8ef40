#include "producer/storage/windows.hpp"

namespace glmfeed::producer {

std::optional<Window> WindowCache::before(const std::string& object, int64_t offset) {
  const std::scoped_lock lock(mutex_);
  auto found = entries_.upper_bound({object, offset});
  if (found == entries_.begin() || (--found)->first.first != object) return std::nullopt;
  by_age_.splice(by_age_.end(), by_age_, found->second.place);
  return Window{found->first.second, found->second.bytes};
}

void WindowCache::add(const std::string& object, const Window& window) {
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

void WindowCache::drop(const std::string& object, int64_t begin) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find({object, begin}); found != entries_.end()) erase(found);
}

WindowCache::Entries::iterator WindowCache::erase(Entries::iterator entry) {
  bytes_ -= entry->second.bytes.size();
  by_age_.erase(entry->second.place);
  return entries_.erase(entry);
}

}  // namespace glmfeed::producer
