// One file of a table whose columns have types and are stored apart, in memory or as Parquet.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "data/dtype.hpp"

namespace glmfeed::producer {

// An empty column has no type, since all its cells are missing.
enum class ColumnKind { empty, truth, number, text, unsupported };

// Of an ordered dictionary. Parquet loses the order if its writer stores the plain values.
enum class ColumnOrder { none, lost, stored };

struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::number;
  std::string type;          // As its format names it, for messages.
  bool is_category = false;  // The file says so, whatever its cells look like.
  bool is_aside = false;     // Such as an index, which is used only where it is named.
  ColumnOrder order = ColumnOrder::none;
};

// Consecutive cells of one column. A NaN is missing.
struct Cells {
  data::DType dtype = data::DType::float64;
  Bytes values;                // Aligned.
  std::vector<uint8_t> nulls;  // Empty, or 1 for each number that is missing.
  // Of text: the values are int32 positions among these, or -1. Some may be unused.
  std::shared_ptr<const std::vector<std::string>> levels;

  [[nodiscard]] int64_t size() const { return values.size() / data::size_of(dtype); }
};

// For one thread at a time. It keeps its file open.
class ColumnCursor {
 public:
  ColumnCursor() = default;
  ColumnCursor(const ColumnCursor&) = delete;
  ColumnCursor& operator=(const ColumnCursor&) = delete;
  virtual ~ColumnCursor() = default;

  // Any rows of the file, but those that follow the last are the cheapest.
  [[nodiscard]] virtual Cells read(int64_t first_row, int64_t rows) = 0;
  // Of a column whose order is stored: the dictionaries of these rows, each in its order.
  [[nodiscard]] virtual std::vector<std::vector<std::string>> dictionaries(int64_t /*first_row*/,
                                                                           int64_t /*rows*/) {
    return {};
  }
};

// Thread-safe.
class ColumnFile {
 public:
  struct Layout {
    std::vector<Column> columns;
    int64_t rows = 0;
    int64_t bytes = 0;
    // Where each group of rows that are decoded together ends. Empty if nothing is decoded.
    std::vector<int64_t> group_ends;
  };

  ColumnFile() = default;
  ColumnFile(const ColumnFile&) = delete;
  ColumnFile& operator=(const ColumnFile&) = delete;
  virtual ~ColumnFile() = default;

  [[nodiscard]] virtual const Layout& layout() const = 0;
  // Of a column that is not unsupported.
  [[nodiscard]] virtual std::unique_ptr<ColumnCursor> open(int64_t column) const = 0;
};

}  // namespace glmfeed::producer
