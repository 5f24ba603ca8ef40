#include "producer/formats/table/partition_keys.hpp"

#include "base/text.hpp"
#include "producer/storage/url.hpp"

namespace glmfeed::producer {
namespace {

constexpr std::string_view null_partition = "__HIVE_DEFAULT_PARTITION__";

// The length of the prefix of `path` that the user's file name, folder or glob spells out.
size_t named_length(const std::string& path, const std::vector<std::string>& named) {
  size_t length = path.size();
  for (const std::string& name : named) {
    const std::string_view fixed = std::string_view(name).substr(0, name.find_first_of("*?["));
    if (path.starts_with(fixed)) length = std::min(length, fixed.size());
  }
  return length;
}

// Writers spell a space in a folder's name as %20.
std::string key_text(std::string_view spelled) { return as_utf8(trim(percent_decoded(spelled))); }

}  // namespace

std::vector<PartitionKey> partition_keys(const std::string& path,
                                         const std::vector<std::string>& named) {
  std::vector<PartitionKey> keys;
  for (size_t begin = 0, end = 0; (end = path.find('/', begin)) != path.npos; begin = end + 1) {
    const std::string_view folder = std::string_view(path).substr(begin, end - begin);
    const size_t sign = folder.find('=');
    if (sign == 0 || sign == folder.npos) continue;
    const std::string_view value = folder.substr(sign + 1);
    keys.push_back({key_text(folder.substr(0, sign)),
                    value == null_partition ? std::nullopt : std::optional(key_text(value)),
                    end <= named_length(path, named)});
  }
  return keys;
}

}  // namespace glmfeed::producer
