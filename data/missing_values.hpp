// Keeps values that no model can use away from the trainer.
#pragma once

#include "data/batch.hpp"
#include "data/manifest.hpp"

namespace glmfeed::data {

// Drops the rows of weight 0, whatever else they hold. Of the rest, it drops those with a missing
// value, or with Missing::error names the first. Infinity is an error. Clean blocks stay in place.
// The batch's `missing_columns` tell why rows went.
void apply_missing_rule(Batch& batch, Missing missing, const Catalog& catalog);

// The first few columns in which batches had missing values, for a warning.
class MissingColumns {
 public:
  void add(const std::string& name);
  void add(std::span<const std::string> names);
  // Such as `a missing value in "age" or "region"`.
  [[nodiscard]] std::string phrase() const;

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] bool is_full() const { return names_.size() > most_shown; }

 private:
  static constexpr size_t most_shown = 10;

  std::vector<std::string> names_;  // One more than are shown tells that there are others.
};

}  // namespace glmfeed::data
