#include "producer/storage/remote.hpp"

#include <algorithm>
#include <pugixml.hpp>
#include <set>

namespace glmfeed::producer {
namespace {

constexpr int64_t keys_per_page = 1000;  // The most that S3 gives.
constexpr int64_t most_page_bytes = 64 * mebibyte;
// Ten million keys, far more than a manifest can carry. The limit stops an endless listing.
constexpr size_t most_pages = 10'000;

std::string key_prefix_of(const Url& folder) {
  return folder.path.empty() ? "" : folder.path + "/";
}

// One page of an answer to ListObjectsV2.
struct S3Page {
  std::vector<std::string> keys;  // A folder's key ends in a slash.
  std::string next_token;         // Empty on the last page.
};

// Returns nothing if the text is not such a page.
std::optional<S3Page> parse_s3_page(std::string_view xml) {
  pugi::xml_document document;
  if (!document.load_buffer(xml.data(), xml.size())) return std::nullopt;
  const pugi::xml_node result = document.child("ListBucketResult");
  if (!result) return std::nullopt;
  S3Page page;
  const bool is_encoded = std::string_view(result.child_value("EncodingType")) == "url";
  const auto add = [&](std::string key) {
    if (is_encoded) std::ranges::replace(key, '+', ' ');
    page.keys.push_back(is_encoded ? percent_decoded(key) : key);
  };
  for (const pugi::xml_node file : result.children("Contents")) add(file.child_value("Key"));
  for (const pugi::xml_node folder : result.children("CommonPrefixes")) {
    add(folder.child_value("Prefix"));
  }
  if (!result.child("IsTruncated").text().as_bool()) return page;
  page.next_token = result.child_value("NextContinuationToken");
  if (page.next_token.empty()) return std::nullopt;
  return page;
}

S3Page fetch_s3_page(StorageClient& client, const Url& folder, const std::string& prefix,
                     const std::string& token, int64_t keys) {
  // The signature needs the parameters in order.
  const std::string query = fmt::format(
      "{}delimiter=%2F&encoding-type=url&list-type=2&max-keys={}&prefix={}",
      token.empty() ? "" : fmt::format("continuation-token={}&", percent_encoded(token)), keys,
      percent_encoded(key_prefix_of(folder) + prefix));
  const HttpResponse response =
      client.get({.url = {folder.scheme, folder.host, "", query}, .most_bytes = most_page_bytes});
  if (auto page = parse_s3_page(response.body.text())) return std::move(*page);
  throw run_error("{}: the server's answer (HTTP {}) is no S3 listing; check AWS_ENDPOINT_URL",
                  folder.text(), response.status);
}

}  // namespace

std::shared_ptr<const RemoteObject> Remote::find(const Url& url) {
  if (url.is_s3() && url.path.empty()) return nullptr;
  const std::string name = url.text();
  if (const std::scoped_lock lock(mutex_); objects_.contains(name)) return objects_[name];
  // Two threads that open the object at once may see different versions.
  auto object = RemoteObject::open(client_, windows_, url);
  const std::scoped_lock lock(mutex_);
  const auto& first = objects_.try_emplace(name, object).first->second;
  if (first && object && first->version() != object->version()) {
    throw input_error("{}: the file changed during the run", name);
  }
  return first;
}

std::shared_ptr<const RemoteObject> Remote::download(const Url& url) {
  return RemoteObject::download(*client_, url);
}

bool Remote::is_file(const Url& url) {
  if (const auto seen = recall(url)) return seen == Seen::file;
  try {
    const auto object = find(url);
    return object && !object->is_page();
  } catch (const AccessDenied&) {
    remember(url, Seen::neither);
    return false;
  }
}

bool Remote::is_folder(const Url& url) {
  if (recall(url) == Seen::folder) return true;
  if (is_file(url)) return false;
  if (!url.is_s3()) return find(url) != nullptr;
  const S3Page page = fetch_s3_page(*client_, url, "", "", 1);
  if (url.path.empty() || !page.keys.empty() || !page.next_token.empty()) {
    remember(url, Seen::folder);
    return true;
  }
  static_cast<void>(find(url));  // Throws on a denial, which must not pass for absence.
  return false;
}

bool Remote::holds(const Url& folder, std::string_view name) {
  if (is_file(folder)) return false;
  try {
    return find(folder.member(name)) != nullptr;
  } catch (const AccessDenied&) {
    // If the folder is denied too, report the name that the user gave.
    static_cast<void>(find(folder));
    throw;
  }
}

Remote::Listed Remote::list_first_page(const Url& folder) {
  if (!folder.is_s3()) return Listed::denied;
  const std::string name = folder.text();
  if (const std::scoped_lock lock(mutex_); listed_.contains(name)) return listed_[name];
  Listed listed = Listed::denied;
  try {
    const S3Page page = fetch_s3_page(*client_, folder, "", "", keys_per_page);
    for (const std::string& key : page.keys) {
      if (!key.ends_with('/')) continue;
      remember({folder.scheme, folder.host, key.substr(0, key.size() - 1), ""}, Seen::folder);
    }
    listed = page.next_token.empty() ? Listed::wholly : Listed::partly;
  } catch (const AccessDenied&) {
    listed = Listed::denied;  // Credentials often cover only one prefix of a bucket.
  }
  const std::scoped_lock lock(mutex_);
  return listed_[name] = listed;
}

std::optional<bool> Remote::has_subfolder(const Url& folder, std::string_view name) {
  const Listed listed = list_first_page(folder);
  if (listed == Listed::denied) return std::nullopt;
  const Url member = folder.member(name);
  if (recall(member) == Seen::folder) return true;
  if (listed == Listed::wholly) return false;
  try {
    return !fetch_s3_page(*client_, member, "", "", 1).keys.empty();
  } catch (const AccessDenied&) {
    return std::nullopt;
  }
}

std::vector<std::string> Remote::list(const Url& folder, const std::string& prefix) {
  if (!folder.is_s3()) {
    throw input_error("{}: HTTP cannot list a folder; name each file or Zarr array, or use s3://",
                      folder.text());
  }
  const std::string start = key_prefix_of(folder);
  std::set<std::string> names;
  std::set<std::string> tokens;
  for (std::string token; tokens.insert(token).second && tokens.size() <= most_pages;) {
    const S3Page page = fetch_s3_page(*client_, folder, prefix, token, keys_per_page);
    for (const std::string& key : page.keys) {
      if (!key.starts_with(start)) continue;
      const std::string name = key.substr(start.size(), key.find('/', start.size()) - start.size());
      if (name.empty() || name == "." || name == "..") continue;
      const bool is_leaf = start.size() + name.size() == key.size();
      // A name may be both an object and a folder. The object is then only a marker that some tool
      // left.
      if (names.insert(name).second || !is_leaf) {
        remember(folder.member(name), is_leaf ? Seen::file : Seen::folder);
      }
    }
    token = page.next_token;
    if (!token.empty()) continue;
    if (const std::scoped_lock lock(mutex_); prefix.empty())
      listed_[folder.text()] = Listed::wholly;
    return {names.begin(), names.end()};
  }
  throw run_error("{}: the server's listing does not end", folder.text());
}

std::optional<Remote::Seen> Remote::recall(const Url& url) {
  const std::scoped_lock lock(mutex_);
  const auto found = seen_.find(url.text());
  return found == seen_.end() ? std::nullopt : std::optional(found->second);
}

void Remote::remember(const Url& url, Seen seen) {
  const std::scoped_lock lock(mutex_);
  seen_[url.text()] = seen;
}

}  // namespace glmfeed::producer
