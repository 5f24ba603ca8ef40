// The flags of a search. Each of its settings is read as a fit with further flags would be.
#pragma once

#include "cli/fit_flags.hpp"

namespace glmfeed::cli {

class TuneFlags {
 public:
  explicit TuneFlags(const Flags& command);

 private:
  friend class TuneArguments;

  FitFlags fit_;
  trainer::TuneOptions tune_;
  std::vector<std::string> grid_;
  std::optional<int64_t> draws_;
  std::optional<std::string> fold_by_;
  std::optional<trainer::SearchShard> shard_;
  bool merges_ = false;
};

// The arguments start with "tune".
TuneCommand resolve_tune(std::vector<std::string> arguments);

}  // namespace glmfeed::cli
