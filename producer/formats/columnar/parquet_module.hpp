// The Parquet reader: a module that is loaded when a file needs it, since it links Arrow.
#pragma once

#include <functional>

#include "producer/formats/columnar/column_file.hpp"

namespace glmfeed::producer {

// All that the module sees of a file. It opens none itself.
struct FileRanges {
  std::string name;
  int64_t size = 0;
  std::function<Bytes(int64_t begin, int64_t size)> read;  // Thread-safe.
};

struct ParquetModule {
  const char* version;
  std::unique_ptr<ColumnFile> (*open)(FileRanges file);
};

// Loads the module, and says how to get it if there is none.
std::unique_ptr<ColumnFile> open_parquet(FileRanges file);

}  // namespace glmfeed::producer

extern "C" [[gnu::visibility("default")]] const glmfeed::producer::ParquetModule*
glmfeed_parquet_module();
