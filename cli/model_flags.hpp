// The flags that say which model to fit, and how.
#pragma once

#include "cli/stochastic_flags.hpp"

namespace glmfeed::cli {

// Synthetic targets follow the model's family, unless they name their own.
void name_synthetic_family(std::vector<std::string>& paths, trainer::Family family);

// Throws if the fit cannot give each output a penalty of its own, as `flag` asks.
void refuse_with_output_penalties(const trainer::FitOptions& fit, std::string_view flag);

class ModelFlags {
 public:
  // The command must outlive it.
  explicit ModelFlags(FitCommand& command) : command_(command) {}

  void add_to(const Flags& flags);
  [[nodiscard]] bool has_lasso() const { return l1_ratio_ > 0 || command_.fit.spec.group_lasso; }
  // Throws where flags contradict each other or the data set.
  void resolve();

 private:
  void add_model_flags(Flags flags);
  void add_solver_flags(Flags flags);
  [[nodiscard]] trainer::Likelihood resolve_likelihood() const;

  FitCommand& command_;
  StochasticFlags stochastic_{command_};
  std::optional<int64_t> max_passes_;
  std::optional<trainer::Family> family_;
  std::optional<trainer::Link> link_;
  std::optional<double> power_;
  std::optional<double> theta_;
  std::optional<double> l1_ratio_;
};

}  // namespace glmfeed::cli
