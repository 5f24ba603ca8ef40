// One version of a remote object, read by ranges.
#pragma once

#include "producer/storage/client.hpp"
#include "producer/storage/windows.hpp"

namespace glmfeed::producer {

// Thread-safe.
class RemoteObject {
 public:
  // Each makes one request, and returns null only if the server says that there is no such object.
  // `open` fetches the start. `download` fetches everything, which the object then holds.
  static std::shared_ptr<const RemoteObject> open(std::shared_ptr<StorageClient> client,
                                                  std::shared_ptr<WindowCache> windows,
                                                  const Url& url);
  static std::shared_ptr<const RemoteObject> download(StorageClient& client, const Url& url);

  [[nodiscard]] int64_t size() const { return size_; }
  // The ETag, or else Last-Modified. Empty if the server sends neither.
  [[nodiscard]] const std::string& version() const { return version_; }
  [[nodiscard]] bool has_strong_etag() const { return version_.starts_with('"'); }
  // Whether it is an HTML page, such as the index that a server generates for a folder.
  [[nodiscard]] bool is_page() const { return is_page_; }

  // A range within the object. Throws if the server now has another version.
  [[nodiscard]] Bytes read(int64_t begin, int64_t size) const;

 private:
  [[nodiscard]] Bytes fetch(int64_t begin, int64_t size) const;
  [[nodiscard]] Window fetch_some(int64_t begin, int64_t size) const;

  std::shared_ptr<StorageClient> client_;
  std::shared_ptr<WindowCache> windows_;
  Url url_;
  std::string name_;
  int64_t size_ = 0;
  std::string version_;
  bool is_page_ = false;
  std::optional<Bytes> whole_;
  mutable std::mutex read_ahead_mutex_;
};

}  // namespace glmfeed::producer
