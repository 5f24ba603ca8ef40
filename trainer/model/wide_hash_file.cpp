// The short form of a model with a wide hash, whose file grows only with the buckets in use.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "design/formula.hpp"
#include "trainer/model/json_file.hpp"

namespace glmfeed::trainer {
namespace {

constexpr size_t most_features_written_out = 4096;

// Appends the row as an object, which lists only the values that differ from its fill: 0, or null
// where NaN is more common.
std::vector<uint8_t> sparse_row_text(const std::vector<double>& row, std::vector<uint8_t> text) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  const bool fills_with_nan = std::ranges::count_if(row, is_nan) > std::ranges::count(row, 0.0);
  std::vector<int64_t> positions;
  std::vector<double> values;
  for (int64_t j = 0; j < std::ssize(row); ++j) {
    if (fills_with_nan ? is_nan(row[j]) : row[j] == 0) continue;
    positions.push_back(j);
    values.push_back(row[j]);
  }
  const auto append = [&](const std::string& own) {
    text.insert(text.end(), own.begin(), own.end());
  };
  append(fmt::format(R"({{"size":{},"fill":{},"positions":)", row.size(),
                     fills_with_nan ? "null" : "0.0"));
  text = long_list_text(positions, std::move(text));
  append(R"(,"values":)");
  text = long_list_text(values, std::move(text));
  text.push_back('}');
  return text;
}

std::vector<double> read_sparse_row(Json object, int64_t most_size) {
  const JsonFields field{object, /*is_reading=*/true};
  int64_t size = 0;
  double fill = 0;
  std::vector<int64_t> positions;
  std::vector<double> values;
  field("size", size);
  field.figure("fill", fill);
  field("positions", positions);
  field.allow_nan({"values"});
  field("values", values);
  const auto is_within = [&](int64_t position) { return position >= 0 && position < size; };
  field.require(size >= 0 && size <= most_size && positions.size() == values.size() &&
                    std::ranges::all_of(positions, is_within),
                "a sparse row does not match the features");
  std::vector<double> row(size, fill);
  for (size_t i = 0; i < values.size(); ++i) row[positions[i]] = values[i];
  return row;
}

}  // namespace

bool has_wide_hash(const Model& model) {
  if (!model.formula || model.formula->text.empty() || model.spikes ||
      model.features.size() <= most_features_written_out) {
    return false;
  }
  const design::Formula formula = design::Formula::parse(model.formula->text, model.formula->dot);
  return std::ranges::count(formula.variables, design::Variable::Kind::hashed,
                            &design::Variable::kind) > 0;
}

void list_feature_rows(JsonFields field, const std::string& key,
                       std::vector<std::vector<double>>& rows, const Model& model) {
  if (!has_wide_hash(model)) return field.matrix(key, rows);
  if (field.is_reading) {
    return field.custom(key, {}, [&](const Json& row) {
      rows.push_back(row.is_object() ? read_sparse_row(row, std::ssize(model.features) + 1)
                                     : row.get<std::vector<double>>());
    });
  }
  std::vector<uint8_t> text{'['};
  for (const std::vector<double>& row : rows) {
    if (text.size() > 1) text.push_back(',');
    text = sparse_row_text(row, std::move(text));
  }
  text.push_back(']');
  field.derived(key, Json::binary(std::move(text)));
}

}  // namespace glmfeed::trainer
