// Converts typed cells to numbers or levels, by the same rules as their text in a CSV file.
#pragma once

#include <optional>

#include "producer/formats/columnar/column_file.hpp"

namespace glmfeed::producer {

// Converts cells to text, spelling numbers as pandas writes them.
Cells as_text(Cells cells);

// An item for each cell of text. `convert(level, row)` is called once for each level in use.
template <class Item, class Convert>
Bytes map_levels(const Cells& text, Item missing, const Convert& convert) {
  const auto codes = text.values.as<int32_t>();
  std::vector<std::optional<Item>> known(text.levels->size() + 1);
  known[0] = missing;
  std::vector<Item> items(codes.size());
  for (int64_t row = 0; row < std::ssize(codes); ++row) {
    std::optional<Item>& item = known[codes[row] + 1];
    if (!item) item = convert((*text.levels)[codes[row]], row);
    items[row] = *item;
  }
  return Bytes::adopt(std::move(items));
}

// The level that a cell's text stands for.
std::string level_of(std::string_view text);

// Sets the flag of each row whose cell is missing.
void mark_missing(const Cells& cells, std::span<uint8_t> flags);

struct CellNumbers {
  Bytes values;                       // float64, with NaN for what is missing.
  std::optional<int64_t> first_word;  // The first row whose text is no number, if there is one.
};

// With `reads_truths`, words such as true and no are 1 and 0.
CellNumbers as_numbers(const Cells& cells, bool reads_truths);

// The text of a cell that is not missing.
std::string spelling_of(const Cells& cells, int64_t row);

}  // namespace glmfeed::producer
