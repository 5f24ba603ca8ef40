#include "producer/formats/columnar/table_file.hpp"

#include "base/module.hpp"
#include "base/text.hpp"
#include "producer/formats/columnar/cells.hpp"
#include "producer/formats/columnar/parquet_module.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

class ConstantCursor final : public ColumnCursor {
 public:
  explicit ConstantCursor(const std::optional<std::string>& value)
      : levels_(std::make_shared<std::vector<std::string>>(value ? 1 : 0, value.value_or(""))) {}

  [[nodiscard]] Cells read(int64_t /*first_row*/, int64_t rows) override {
    return {data::DType::int32,
            Bytes::adopt(std::vector<int32_t>(rows, levels_->empty() ? -1 : 0)),
            {},
            levels_};
  }

 private:
  std::shared_ptr<const std::vector<std::string>> levels_;
};

// Marks the cells that match `na_values` as missing.
class MissingMarksCursor final : public ColumnCursor {
 public:
  MissingMarksCursor(std::unique_ptr<ColumnCursor> inner, MissingMarks marks)
      : inner_(std::move(inner)), marks_(std::move(marks)) {}

  [[nodiscard]] Cells read(int64_t first_row, int64_t rows) override {
    Cells cells = inner_->read(first_row, rows);
    cells.levels ? mark_text(cells) : mark_numbers(cells);
    return cells;
  }
  [[nodiscard]] std::vector<std::vector<std::string>> dictionaries(int64_t first_row,
                                                                   int64_t rows) override {
    return inner_->dictionaries(first_row, rows);
  }

 private:
  void mark_text(Cells& cells) const {
    const auto own = cells.values.as<int32_t>();
    std::vector<int32_t> codes(own.begin(), own.end());
    std::vector<std::optional<bool>> known(cells.levels->size());
    for (int32_t& code : codes) {
      if (code < 0) continue;
      std::optional<bool>& is_mark = known[code];
      if (!is_mark) is_mark = marks_.has_text(trim((*cells.levels)[code]));
      if (*is_mark) code = -1;
    }
    cells.values = Bytes::adopt(std::move(codes));
  }

  void mark_numbers(Cells& cells) const {
    if (marks_.values().empty() || cells.dtype == data::DType::boolean) return;
    const Bytes numbers = as_numbers(cells, false).values;
    const auto values = numbers.as<double>();
    cells.nulls.resize(values.size());
    for (const double mark : marks_.values()) {
      const double stored = cells.dtype == data::DType::float32 ? static_cast<float>(mark) : mark;
      for (size_t row = 0; row < values.size(); ++row)
        cells.nulls[row] |= values[row] == stored ? 1 : 0;
    }
  }

  std::unique_ptr<ColumnCursor> inner_;
  MissingMarks marks_;
};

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

// Loads the module on first use.
std::shared_ptr<ColumnFile> open_parquet(const Root& root, const std::string& path) {
  const auto file = std::make_shared<const File>(root, path);
  static const ParquetModule* const module = load_parquet_module(path);
  const auto read = [file](int64_t begin, int64_t size) { return file->read(begin, size); };
  return module->open({path, file->size(), read});
}

}  // namespace

TableFile::TableFile(const Root& root, const std::string& path,
                     const std::vector<std::string>& named,
                     const std::vector<std::string>& na_values)
    : header_(path), marks_(na_values) {
  const MemoryItem* item = root.in_memory(path);
  file_ = item != nullptr ? open_memory_table(path, *item) : open_parquet(root, path);
  for (const Column& column : layout().columns)
    header_.add(level_of(column.name), column.is_opt_in);
  if (item == nullptr) header_.add_partition_keys(named);
  for (const auto& [name, value, is_opt_in] : header_.keys()) {
    file_->layout.columns.push_back(
        {name, value ? ColumnKind::text : ColumnKind::empty, "string", true, is_opt_in});
  }
}

void TableFile::check_type(int64_t column, std::string_view advice) const {
  if (layout().columns.at(column).kind != ColumnKind::unsupported) return;
  throw input_error("{}: column {} has the type {}, and only numbers, bools and strings are read{}",
                    header_.path(), in_quotes(header_.names()[column]),
                    printable(layout().columns[column].type, 80), advice);
}

std::unique_ptr<ColumnCursor> TableFile::open(int64_t column) const {
  check_type(column, "");
  if (layout().columns[column].kind == ColumnKind::empty)
    return std::make_unique<ConstantCursor>(std::nullopt);
  const int64_t key = column - header_.own_columns();
  std::unique_ptr<ColumnCursor> cursor =
      key < 0 ? file_->open(column) : std::make_unique<ConstantCursor>(header_.keys()[key].value);
  if (marks_.empty()) return cursor;
  return std::make_unique<MissingMarksCursor>(std::move(cursor), marks_);
}

std::string TableFile::where(int64_t row, int64_t column) const {
  return fmt::format("{}: row {}, column {}", header_.path(), row,
                     in_quotes(header_.names()[column]));
}

}  // namespace glmfeed::producer
