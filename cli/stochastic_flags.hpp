// The flags of SGD, SVRG and Hogwild.
#pragma once

#include "cli/flags.hpp"
#include "cli/options.hpp"

namespace glmfeed::cli {

class StochasticFlags {
 public:
  // The command must outlive it.
  explicit StochasticFlags(FitCommand& command) : command_(command) {}

  void add_to(Flags flags);
  // Throws at a flag that the solver or the placement would ignore.
  void resolve();

 private:
  void resolve_steps() const;
  void resolve_sparsity();
  void resolve_validation();
  void resolve_hogwild();

  FitCommand& command_;
  std::vector<Flag> all_;
  std::optional<int64_t> top_k_;
  std::optional<int64_t> random_k_;
  bool has_memory_ = true;
  data::Dataset validation_;
  std::string intervals_;
};

}  // namespace glmfeed::cli
