// Compares a back end with the reference on a small batch, before it is trusted with a fit.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "trainer/glm/evaluator.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

// What decides which kernels a fit runs.
struct FitKind {
  static FitKind of(Likelihood likelihood, const Manifest& manifest);
  // One of every sort that a back end treats differently.
  static std::vector<FitKind> all();
  [[nodiscard]] std::string name() const;

  Likelihood likelihood;
  Layout layout = Layout::dense;
  DType dtype = DType::float64;
  int64_t features = 1;  // Or sources of events.
  int64_t outputs = 1;
  bool has_row_terms = false;
};

// Returns what differs or what failed, or nothing. `make` makes an evaluator of the back end.
std::optional<std::string> check_against_reference(
    const std::function<std::unique_ptr<Evaluator>()>& make, const FitKind& kind);

}  // namespace glmfeed
