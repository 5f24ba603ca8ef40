#include "producer/formats/table/row_table.hpp"

#include <algorithm>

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
  data::Dataset dataset{.paths = {name}, .csv = options, .na_values = na_values};
  for (const auto& names : needed) std::ranges::copy(names, std::back_inserter(dataset.features));
  auto table = is_columnar ? open_column_rows(root, dataset) : open_csv_rows(root, dataset);
  for (const auto& names : needed) table->need(names);
  return table;
}

}  // namespace glmfeed::producer
