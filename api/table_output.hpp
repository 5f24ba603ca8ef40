// Chooses the format of a table that a command writes, and makes its sink.
#pragma once

#include "api/glmfeed.hpp"
#include "base/atomic_file.hpp"
#include "data/table.hpp"

namespace glmfeed::api {

enum class TableFormat { csv, npy, parquet };
constexpr std::array<std::string_view, 3> names_of(TableFormat /*tag*/) {
  return {"csv", "npy", "parquet"};
}

// By the path's suffix, of which `numpy_suffix` gives npy. A device such as /dev/stdout takes CSV.
// Throws at any other suffix.
TableFormat format_of(const std::string& path, std::string_view numpy_suffix);
// For CSV or Parquet. The file must outlive the sink.
std::unique_ptr<data::TableSink> make_table_sink(TableFormat format, const std::string& path,
                                                 AtomicFile& out);

std::vector<Column> public_columns(data::Table table);

}  // namespace glmfeed::api
