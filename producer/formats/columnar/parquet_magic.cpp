#include "producer/formats/columnar/parquet_magic.hpp"

#include <filesystem>

#include "producer/formats/text/text_file.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

// Hive, Trino and Impala write names such as 000000_0, part-0.c000 and data.0.parq.
bool lacks_ending(const std::string& path) {
  const std::filesystem::path name = std::filesystem::path(unpacked_name(path)).filename();
  const std::string ending = name.extension().string();
  return ending.empty() || ending == ".parq" || ending == ".snappy" ||
         (ending.find_first_of("0123456789") != std::string::npos &&
          name.string().find(".parquet") == std::string::npos);
}

}  // namespace

bool is_unmarked_parquet(const Root& root, const std::string& path) {
  // A Thrift structure follows the magic, and its first byte tells it from a CSV column PAR1.
  constexpr std::string_view start = "PAR1\x15";
  return lacks_ending(path) && (root.url_of(path) || root.allows(path)) && root.is_file(path) &&
         File(root, path).read(0, std::ssize(start)).text() == start;
}

}  // namespace glmfeed::producer
