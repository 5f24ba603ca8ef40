#include "producer/formats/columnar/cells.hpp"

#include <cmath>

#include "base/text.hpp"
#include "data/inputs.hpp"
#include "data/level_table.hpp"

namespace glmfeed::producer {

std::string spelling_of(const Cells& cells, int64_t row) {
  if (cells.levels) return (*cells.levels)[cells.values.as<int32_t>()[row]];
  if (cells.dtype == data::DType::int64) return std::to_string(cells.values.as<int64_t>()[row]);
  if (cells.dtype == data::DType::uint64) return std::to_string(cells.values.as<uint64_t>()[row]);
  const double value =
      data::float64_at(cells.dtype, cells.values.data() + row * data::size_of(cells.dtype));
  if (cells.dtype == data::DType::boolean) return value != 0 ? "True" : "False";
  if (data::kind_of(cells.dtype) != 'f') return std::to_string(static_cast<int64_t>(value));
  if (value == 0) return "0.0";  // Also for -0.0.
  const std::string text = cells.dtype == data::DType::float64
                               ? fmt::format("{}", value)
                               : fmt::format("{}", static_cast<float>(value));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string level_of(std::string_view text) { return as_utf8(trim(text)); }

Cells as_text(Cells cells) {
  if (cells.levels) return cells;
  const int64_t rows = cells.size();
  std::vector<uint8_t> missing(rows);
  mark_missing(cells, missing);
  std::vector<int32_t> codes(rows, -1);
  const auto levels = std::make_shared<std::vector<std::string>>();
  data::LevelTable by_bytes;
  const int64_t size = data::size_of(cells.dtype);
  for (int64_t row = 0; row < rows; ++row) {
    if (missing[row] != 0) continue;
    std::string_view item = cells.values.text().substr(row * size, size);
    // Short keys are the fastest to find.
    if (item.ends_with('\0')) item.remove_suffix(1);
    if ((codes[row] = by_bytes.find(item)) >= 0) continue;
    codes[row] = by_bytes.add(item);
    levels->push_back(spelling_of(cells, row));
  }
  return {data::DType::int32, Bytes::adopt(std::move(codes)), {}, levels};
}

void mark_missing(const Cells& cells, std::span<uint8_t> flags) {
  for (size_t row = 0; row < cells.nulls.size(); ++row) flags[row] |= cells.nulls[row];
  if (cells.levels) {
    const auto codes = cells.values.as<int32_t>();
    for (size_t row = 0; row < codes.size(); ++row) flags[row] |= codes[row] < 0 ? 1 : 0;
  } else if (data::kind_of(cells.dtype) == 'f') {
    const Bytes numbers = as_numbers(cells, false).values;
    const auto values = numbers.as<double>();
    for (size_t row = 0; row < values.size(); ++row) flags[row] |= std::isnan(values[row]) ? 1 : 0;
  }
}

CellNumbers as_numbers(const Cells& cells, bool reads_truths) {
  if (cells.levels) {
    CellNumbers numbers;
    numbers.values = map_levels<double>(cells, NAN, [&](std::string_view level, int64_t row) {
      const std::optional<bool> truth = reads_truths ? data::truth_of(trim(level)) : std::nullopt;
      const std::optional<double> number = truth ? *truth ? 1 : 0 : parse_number(trim(level));
      if (!number && !numbers.first_word) numbers.first_word = row;
      return number.value_or(NAN);
    });
    return numbers;
  }
  if (cells.dtype == data::DType::float64 && cells.nulls.empty()) return {cells.values};
  const Buffer buffer(cells.size() * data::size_of(data::DType::float64));
  const std::span values(buffer.data<double>(), cells.size());
  data::to_float64(cells.dtype, cells.values.data(), values);
  for (size_t row = 0; row < cells.nulls.size(); ++row) {
    if (cells.nulls[row] != 0) values[row] = NAN;
  }
  return {buffer.share()};
}

}  // namespace glmfeed::producer
