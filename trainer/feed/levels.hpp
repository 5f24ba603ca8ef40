// Merges what all chunks hold in a column, and settles its kind and levels.
#pragma once

#include <unordered_set>

#include "wire/messages.hpp"

namespace glmfeed {

class LevelMerger {
 public:
  // `path` is for messages. The input must outlive it.
  LevelMerger(Input& input, std::string path) : input_(input), path_(std::move(path)) {}

  // Both throw if the column has too many levels, or is an id or a date.
  void add(const LevelTally& tally);
  std::optional<std::string> settle();  // Returns any warning.
  void refuse_if_empty() const;

 private:
  [[noreturn]] void refuse(std::string_view what) const;

  Input& input_;
  std::string path_;
  std::unordered_set<std::string> levels_;
  double numbers_ = 0;
  double words_ = 0;
};

}  // namespace glmfeed
