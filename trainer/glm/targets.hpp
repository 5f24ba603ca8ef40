// How each output's stored values are read, and the check that every row keeps to it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/glm/problem.hpp"
#include "trainer/glm/survey.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

// Whether a sample shows enough of a target to code it and to start from its mean. If not, as
// with a very rare class, all rows must be surveyed.
bool is_conclusive(Family family, const Survey::Target& target);

class Targets {
 public:
  // `survey` is conclusive or covers all rows.
  Targets(const ModelSpec& spec, const Survey& survey, const Catalog& catalog);

  // As a fitted model reads them.
  Targets(const ModelSpec& spec, const std::vector<Coding>& codings, const Catalog& catalog);

  // Throws if a target is constant in a way that leaves the model without an optimum. In a
  // recording, such a silent unit is only left out.
  [[nodiscard]] std::vector<Output> outputs() const;

  // Throws, naming the cell, at a value outside the family's range.
  void check(const Batch& batch) const;

 private:
  struct Rule {
    Coding coding;
    Survey::Target seen;
  };
  [[nodiscard]] std::optional<std::string> fault(const Rule& rule, double value) const;
  [[nodiscard]] std::string name(int64_t output) const;

  ModelSpec spec_;
  const Catalog& catalog_;
  std::vector<Rule> rules_;
};

}  // namespace glmfeed
