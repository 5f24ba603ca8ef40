// Loads the Parquet reader on first use. It is a separate shared library, since it links Arrow.
#pragma once

#include <functional>

#include "producer/formats/columnar/column_file.hpp"

namespace glmfeed::producer {

// The module's only access to a file: it opens none itself.
struct FileRanges {
  std::string name;
  int64_t size = 0;
  std::function<Bytes(int64_t begin, int64_t size)> read;  // Thread-safe.
};

struct ParquetModule {
  const char* version;
  std::unique_ptr<ColumnFile> (*open)(FileRanges file);
};

// Loads the module. If that is not installed, the error says how to get it.
std::unique_ptr<ColumnFile> open_parquet(FileRanges file);

}  // namespace glmfeed::producer

extern "C" [[gnu::visibility("default")]] const glmfeed::producer::ParquetModule*
glmfeed_parquet_module();
