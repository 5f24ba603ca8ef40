// Data in the memory of this process, which producers in its threads read by name, like files.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <variant>

#include "data/batch.hpp"

namespace glmfeed::producer {

// It owns none of its items, which must not change or go during a run.
struct MemoryArray {
  data::DType dtype = data::DType::float64;
  const std::byte* first = nullptr;  // Items are little-endian, but may be unaligned.
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In bytes.
  // If there are any, the items are int32 positions among these, and -1 where they are missing.
  std::optional<std::vector<std::string>> levels;
  bool is_ordered = false;  // The levels are in an order that the data declares.

  // In C order: a view where they lie so, and otherwise a copy.
  [[nodiscard]] Bytes rows(int64_t first_row, int64_t count) const;
};

// Named arrays of one axis and one length.
struct MemoryTable {
  std::vector<std::pair<std::string, MemoryArray>> columns;
};

// A tensor is a CSR matrix.
using MemoryItem = std::variant<MemoryArray, data::Tensor, MemoryTable>;

// The rows that a function made, as one block.
struct MadeRows {
  data::Schema schema;
  data::Block block;
  std::vector<std::string> feature_names;
};

// What stands behind the data set "external:".
struct BatchFunction {
  int64_t batches = 0;
  std::vector<int64_t> rows;  // Of each batch. Empty: to be found by calling.
  std::function<MadeRows(int64_t)> make;
};

struct Memory {
  std::map<std::string, MemoryItem> items;
  std::optional<BatchFunction> function;
};

// Of all of a small item, and of rows spread through a large one.
std::string sampled_digest_of(const MemoryItem& item);
bool is_sampled(const MemoryItem& item);
// Of every byte in one of `parts` equal parts of it.
std::string memory_digest(const MemoryItem& item, int64_t part, int64_t parts);

}  // namespace glmfeed::producer
