// The columns of sparse data that some row stores. The others need no coefficient in a solver.
#pragma once

#include <vector>

#include "data/batch.hpp"

namespace glmfeed::design {

class UsedColumns {
 public:
  struct Word {
    uint32_t bits = 0;   // Which of 32 columns are listed.
    int32_t before = 0;  // How many earlier ones are.
  };

  // The list rises, and is not empty.
  explicit UsedColumns(std::vector<int32_t> list);

  [[nodiscard]] const std::vector<int32_t>& list() const { return list_; }
  // A bitmap of the list, which ends with the word of the last listed column.
  [[nodiscard]] const std::vector<Word>& words() const { return words_; }
  // The CSR matrix with the listed columns numbered from 0, and without any others.
  [[nodiscard]] data::Tensor renumbered(const data::Tensor& matrix) const;

 private:
  std::vector<int32_t> list_;
  std::vector<Word> words_;
};

}  // namespace glmfeed::design
