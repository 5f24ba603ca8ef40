#include "api/table_output.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "producer/formats/columnar/parquet_sink.hpp"
#include "trainer/predict/table_sinks.hpp"

namespace glmfeed::api {

TableFormat format_of(const std::string& path, std::string_view numpy_suffix) {
  const std::string name = lower_case(path);
  if (name.ends_with(".parquet") || name.ends_with(".pq")) return TableFormat::parquet;
  if (name.ends_with(".csv") || path.starts_with("/dev/")) return TableFormat::csv;
  if (name.ends_with(numpy_suffix)) return TableFormat::npy;
  throw input_error("[[output={}]]: the name must end in .csv, .parquet or {}", path, numpy_suffix);
}

std::unique_ptr<data::TableSink> make_table_sink(TableFormat format, const std::string& path,
                                                 AtomicFile& out) {
  return format == TableFormat::parquet ? producer::make_parquet_sink(path, out)
                                        : trainer::make_csv_sink(out);
}

std::vector<Column> public_columns(data::Table table) {
  std::vector<Column> columns;
  for (data::TextColumn& own : table.texts) {
    Texts& texts = columns.emplace_back(Column{own.name}).texts;
    for (std::optional<std::string>& cell : own.cells)
      texts.push_back(std::move(cell).value_or(""));
  }
  for (data::NumberColumn& own : table.numbers)
    columns.push_back({own.name, {}, std::move(own.values)});
  return columns;
}

}  // namespace glmfeed::api
