// A model's findings as tables, for `export` and for Python's data frames.
#pragma once

#include <string>

#include "data/table.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::report {

enum class TableKind {
  coefficients,
  terms,
  effects,
  covariance,
  curves,
  diagnostics,
  filters,
  couplings
};
constexpr std::array<std::string_view, 8> names_of(TableKind /*tag*/) {
  return {"coefficients", "terms",       "effects", "covariance",
          "curves",       "diagnostics", "filters", "couplings"};
}

// Throws if the model has no such table.
data::Table table_of(const trainer::Model& model, TableKind kind);
// `diagnostics` has an item for each of the model's outputs.
data::Table diagnostics_table(const trainer::Model& model,
                              const std::vector<trainer::Diagnostics>& diagnostics);

// Its name, or else its number.
inline std::string name_of_output(const trainer::Model& model, size_t k) {
  return model.outputs.empty() ? std::to_string(k) : model.outputs[k];
}

// Absorbed effects make the intercept a mere convention.
inline bool reports_intercept(const trainer::Model& model) {
  return model.spec.intercept && model.effects.empty();
}

// Without a penalty, a multinomial's coefficients are relative to its first class.
inline bool has_base_class(const trainer::Model& model) {
  return model.is_multinomial() && model.spec.alpha == 0;
}

// Whether exp(coefficient) is a ratio of means or of odds.
inline bool has_ratios(const trainer::Model& model) {
  return model.spec.likelihood.link == trainer::Link::log ||
         model.spec.likelihood.link == trainer::Link::logit;
}

}  // namespace glmfeed::report
