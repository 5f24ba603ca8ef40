#include "producer/formats/columnar/parquet_module.hpp"

#include "base/error.hpp"
#include "base/module.hpp"

namespace glmfeed::producer {
namespace {

const ParquetModule* load_parquet_module(const std::string& file_name) {
  constexpr std::string_view name = "libglmfeed_parquet.so";
  const std::optional<std::string> path = find_module(name);
  if (!path) {
    throw input_error(
        "{}: this build cannot read Parquet, since it lacks {}; install the Python package, or "
        "run ./dev build, or give CMake the folder of pyarrow in -DGLMFEED_ARROW or conda-forge's "
        "libparquet in -DParquet_ROOT",
        file_name, name);
  }
  const ParquetModule* module =
      load_entry<decltype(glmfeed_parquet_module)>(*path, "glmfeed_parquet_module", "Parquet")();
  check_module_version(*path, module->version);
  return module;
}

}  // namespace

std::unique_ptr<ColumnFile> open_parquet(FileRanges file) {
  static const ParquetModule* const module = load_parquet_module(file.name);
  return module->open(std::move(file));
}

}  // namespace glmfeed::producer
