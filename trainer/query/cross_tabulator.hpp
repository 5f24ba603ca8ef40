// Finds which pairs of levels occur in a table's rows. The result does not depend on their order.
#pragma once

#include "trainer/query/table_layout.hpp"

namespace glmfeed::trainer {

class CrossTabulator {
 public:
  // A table that is small beside the data's `rows` lists every pair, whether it occurs or not.
  CrossTabulator(const design::Design& design, int64_t rows, int64_t threads,
                 int64_t most_pairs = max_level_pairs);

  // False if all tables are small, and once there are too many pairs.
  [[nodiscard]] bool needs_rows() const { return !open_.empty(); }
  void add(const data::Batch& batch);
  // Null if there are too many pairs.
  std::shared_ptr<const CrossTables> finish();

 private:
  // A table that is being filled, and the pairs of major and minor levels that are not in it yet.
  struct OpenTable {
    size_t number = 0;
    std::vector<std::pair<int32_t, int32_t>> waiting;
  };

  void merge(OpenTable& open);
  void give_up_if_too_many();

  int64_t threads_;
  int64_t most_pairs_;
  std::shared_ptr<CrossTables> tables_;
  std::vector<OpenTable> open_;
};

}  // namespace glmfeed::trainer
