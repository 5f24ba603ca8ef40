// One output's objective, from the sums of its loss.
#pragma once

#include <optional>

#include "base/error.hpp"
#include "trainer/solve/lasso.hpp"

namespace glmfeed::trainer {

class Objective {
 public:
  // The problem must outlive it.
  Objective(const Problem& problem, int64_t output);

  [[nodiscard]] const std::optional<Lasso>& lasso() const { return lasso_; }
  [[nodiscard]] double penalty(Vector coefficients) const;
  // Of all but the lasso, from that of the mean loss. Weights that are held at 0 get 0.
  [[nodiscard]] Vector gradient(const Vector& coefficients, Vector of_loss) const;

 private:
  const Problem& problem_;
  const Output& output_;
  std::optional<Lasso> lasso_;
};

// Of the data, when even the start has no finite loss.
Error overflow_error();

}  // namespace glmfeed::trainer
