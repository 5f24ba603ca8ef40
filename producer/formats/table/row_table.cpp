#include "producer/formats/table/row_table.hpp"

#include "base/text.hpp"
#include "producer/formats/columnar/column_rows.hpp"
#include "producer/formats/columnar/parquet_magic.hpp"
#include "producer/formats/csv/table.hpp"
#include "producer/formats/source.hpp"

namespace glmfeed::producer {

bool is_parquet_name(const std::string& name) {
  return std::ranges::any_of(parquet_format().extensions, [&](std::string_view ending) {
    return lower_case(name).ends_with(ending);
  });
}

std::unique_ptr<RowTable> open_row_table(const Root& root, const std::string& name,
                                         const data::CsvOptions& options,
                                         const std::vector<std::vector<std::string>>& needed,
                                         std::string_view format,
                                         const std::vector<std::string>& na_values) {
  if (root.in_memory(name) != nullptr ||
      (format.empty() ? is_parquet_name(name) || is_unmarked_parquet(root, name)
                      : format == "parquet")) {
    return open_column_rows(root, name, needed, na_values);
  }
  return std::make_unique<CsvTable>(root, name, options, needed, na_values);
}

}  // namespace glmfeed::producer
