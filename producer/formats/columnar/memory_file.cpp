// Presents a table in memory, such as a data frame, as a column file.
#include "base/text.hpp"
#include "producer/formats/columnar/table_file.hpp"

namespace glmfeed::producer {
namespace {

class BorrowedCursor final : public ColumnCursor {
 public:
  BorrowedCursor(std::string where, const MemoryArray& array)
      : where_(std::move(where)), array_(array) {}

  [[nodiscard]] Cells read(int64_t first_row, int64_t rows) override {
    Cells cells{array_.dtype, array_.rows(first_row, rows)};
    if (!array_.levels) return cells;
    cells.levels = {std::shared_ptr<void>(), &*array_.levels};
    int32_t least = -1;
    int32_t most = -1;
    for (const int32_t code : cells.values.as<int32_t>()) {
      least = std::min(least, code);
      most = std::max(most, code);
    }
    if (least >= -1 && most < std::ssize(*array_.levels)) return cells;
    throw input_error("{}: the code {} is none of its {} levels", where_, least < -1 ? least : most,
                      array_.levels->size());
  }

  [[nodiscard]] std::vector<std::vector<std::string>> dictionaries(int64_t /*first_row*/,
                                                                   int64_t /*rows*/) override {
    return {array_.levels.value_or(std::vector<std::string>())};
  }

 private:
  std::string where_;
  const MemoryArray& array_;
};

class BorrowedTable final : public ColumnFile {
 public:
  BorrowedTable(std::string name, const MemoryTable& table)
      : name_(std::move(name)), table_(table) {
    for (const auto& [column, array] : table.columns) {
      const int64_t index = std::ssize(layout.columns);
      if (array.shape.size() != 1 || (array.levels && array.dtype != data::DType::int32)) {
        throw input_error("{}: a column has one axis, and its codes are int32", where(index));
      }
      if (index == 0) layout.rows = array.shape[0];
      if (array.shape[0] != layout.rows) {
        throw input_error("{} has {} rows, but the first has {}", where(index), array.shape[0],
                          layout.rows);
      }
      const ColumnKind kind = array.levels                          ? ColumnKind::text
                              : array.dtype == data::DType::boolean ? ColumnKind::truth
                                                                    : ColumnKind::number;
      layout.columns.push_back({column, kind, std::string(name_of(array.dtype))});
      if (array.is_ordered) layout.columns.back().order = ColumnOrder::stored;
    }
  }

  [[nodiscard]] std::unique_ptr<ColumnCursor> open(int64_t column) const override {
    return std::make_unique<BorrowedCursor>(where(column), table_.columns.at(column).second);
  }

 private:
  [[nodiscard]] std::string where(int64_t column) const {
    return fmt::format("{}: column {}", name_, in_quotes(table_.columns[column].first));
  }

  std::string name_;
  const MemoryTable& table_;
};

}  // namespace

std::unique_ptr<ColumnFile> open_memory_table(const std::string& name, const MemoryItem& item) {
  const auto* table = std::get_if<MemoryTable>(&item);
  if (table == nullptr) throw input_error("{} is an array, but a table is needed", name);
  return std::make_unique<BorrowedTable>(name, *table);
}

}  // namespace glmfeed::producer
