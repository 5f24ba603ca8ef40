#include "producer/formats/table/row_table.hpp"

#include "producer/formats/registry.hpp"

namespace glmfeed::producer {

std::unique_ptr<RowTable> open_row_table(const Root& root, const std::string& name,
                                         const data::CsvOptions& options,
                                         const std::vector<std::vector<std::string>>& needed,
                                         std::string_view format,
                                         const std::vector<std::string>& na_values) {
  const bool is_columnar =
      root.in_memory(name) != nullptr ||
      (format.empty() ? is_parquet_name(name) || is_unmarked_parquet(root, name)
                      : format == "parquet");
  std::vector<std::string> expected;
  for (const auto& names : needed) expected.insert(expected.end(), names.begin(), names.end());
  auto table = is_columnar ? open_column_rows(root, name, na_values)
                           : open_csv_rows(root, name, options, expected, na_values);
  for (const auto& names : needed) table->need(names);
  return table;
}

}  // namespace glmfeed::producer
