// The state of an open Parquet file, which its cursors share.
#pragma once

#include <arrow/memory_pool.h>
#include <parquet/file_reader.h>

#include "base/error.hpp"
#include "producer/formats/columnar/parquet_module.hpp"

namespace glmfeed::producer {

// How the values of a column become cells.
struct Leaf {
  int index = -1;  // Among the schema's leaves, of which a nested column has several.
  data::DType dtype = data::DType::float64;
  std::optional<int32_t> decimal_scale;
  std::vector<std::string> listed_order;  // A Polars Enum's levels, from the footer.
};

struct OpenParquet final : ColumnFile, std::enable_shared_from_this<OpenParquet> {
  [[nodiscard]] std::unique_ptr<ColumnCursor> open(int64_t column) const override;

  std::string name;
  std::unique_ptr<parquet::ParquetFileReader> reader;
  std::vector<Leaf> leaves;  // For each column.
};

// Runs `call`, and rethrows Arrow's exceptions as input errors located at `where()`.
template <class Where, class Call>
auto with_input_errors(const Where& where, const Call& call) {
  try {
    return call();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("{}: cannot be read as Parquet, and may be damaged or cut short: {}", where(),
                      printable(error.what(), 200));
  }
}

}  // namespace glmfeed::producer
