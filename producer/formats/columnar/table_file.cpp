#include "producer/formats/columnar/table_file.hpp"

#include "base/module.hpp"
#include "base/text.hpp"
#include "producer/formats/columnar/cells.hpp"
#include "producer/formats/columnar/parquet_module.hpp"
#include "producer/formats/columnar/parquet_sink.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

// A partition key's cells, or those of a column without any value.
Cells constant_cells(const std::optional<std::string>& value, int64_t rows) {
  return {data::DType::int32,
          Bytes::adopt(std::vector<int32_t>(rows, value ? 0 : -1)),
          {},
          std::make_shared<std::vector<std::string>>(value ? 1 : 0, value.value_or(""))};
}

// Makes the cells that match `na_values` missing.
void apply_marks(const MissingMarks& marks, Cells& cells) {
  if (cells.levels) {
    cells.values = map_levels<int32_t>(cells, -1, [&](std::string_view level, int64_t row) {
      return marks.has_text(trim(level)) ? -1 : cells.values.as<int32_t>()[row];
    });
    return;
  }
  if (marks.values().empty() || cells.dtype == data::DType::boolean) return;
  const Bytes numbers = as_numbers(cells, false).values;
  const auto values = numbers.as<double>();
  cells.nulls.resize(values.size());
  for (const double mark : marks.values()) {
    const double stored = cells.dtype == data::DType::float32 ? static_cast<float>(mark) : mark;
    for (size_t row = 0; row < values.size(); ++row)
      cells.nulls[row] |= values[row] == stored ? 1 : 0;
  }
}

data::CellType cell_type_of(const Cells& cells) {
  if (cells.levels) return data::CellType::text;
  if (cells.dtype == data::DType::boolean) return data::CellType::truth;
  if (cells.dtype == data::DType::uint64) return data::CellType::natural;
  return data::kind_of(cells.dtype) == 'f' ? data::CellType::real : data::CellType::integer;
}

const ParquetModule* load_parquet_module(const std::string& file_name) {
  constexpr std::string_view name = "libglmfeed_parquet.so";
  const std::optional<std::string> path = find_module(name);
  if (!path) {
    throw input_error(
        "{}: this build cannot read or write Parquet, since it lacks {}; install the Python "
        "package, or "
        "run ./dev build, or give CMake the folder of pyarrow in -DGLMFEED_ARROW or conda-forge's "
        "libparquet in -DParquet_ROOT",
        file_name, name);
  }
  const ParquetModule* module =
      load_entry<decltype(glmfeed_parquet_module)>(*path, "glmfeed_parquet_module", "Parquet")();
  check_module_version(*path, module->version);
  return module;
}

const ParquetModule& parquet_module(const std::string& file_name) {
  static const ParquetModule* const module = load_parquet_module(file_name);
  return *module;
}

std::shared_ptr<ColumnFile> open_parquet(const Root& root, const std::string& path) {
  const auto file = std::make_shared<const File>(root, path);
  const auto read = [file](int64_t begin, int64_t size) { return file->read(begin, size); };
  return parquet_module(path).open({path, file->size(), read});
}

}  // namespace

TableFile::TableFile(const Root& root, const std::string& path, const data::Dataset& dataset)
    : header_(path), marks_(dataset.na_values) {
  const MemoryItem* item = root.in_memory(path);
  file_ = item != nullptr ? open_memory_table(path, *item) : open_parquet(root, path);
  for (const Column& column : layout().columns)
    header_.add(level_of(column.name), column.is_opt_in);
  if (item == nullptr) header_.add_partition_keys(dataset.paths);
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

Cells TableFile::read_unmarked(int64_t column, int64_t first_row, int64_t rows,
                               std::unique_ptr<ColumnCursor>& cursor) const {
  if (layout().columns[column].kind == ColumnKind::empty) return constant_cells(std::nullopt, rows);
  const int64_t key = column - header_.own_columns();
  if (key >= 0) return constant_cells(header_.keys()[key].value, rows);
  if (!cursor) cursor = file_->open(column);
  return cursor->read(first_row, rows);
}

Cells TableFile::read(int64_t column, int64_t first_row, int64_t rows,
                      std::unique_ptr<ColumnCursor>& cursor) const {
  check_type(column, "");
  Cells cells = read_unmarked(column, first_row, rows, cursor);
  if (!marks_.empty()) apply_marks(marks_, cells);
  return cells;
}

data::TextColumn TableFile::copy(int64_t column, int64_t first_row, int64_t rows) const {
  const Column& about = layout().columns.at(column);
  if (!about.time_type) check_type(column, "");
  std::unique_ptr<ColumnCursor> cursor;
  const Cells cells = read_unmarked(column, first_row, rows, cursor);
  data::TextColumn own{
      header_.names()[column], {}, about.time_type.value_or(cell_type_of(cells)), about.is_utc};
  std::vector<uint8_t> is_missing(rows);
  mark_missing(cells, is_missing);
  for (int64_t row = 0; row < rows; ++row)
    own.cells.push_back(is_missing[row] != 0 ? std::nullopt
                                             : std::optional(spelling_of(cells, row)));
  return own;
}

std::string TableFile::where(int64_t row, int64_t column) const {
  return fmt::format("{}: row {}, column {}", header_.path(), row,
                     in_quotes(header_.names()[column]));
}

std::unique_ptr<data::TableSink> make_parquet_sink(const std::string& name, AtomicFile& out) {
  return parquet_module(name).make_sink([&out](std::string_view bytes) { out.write(bytes); });
}

}  // namespace glmfeed::producer
