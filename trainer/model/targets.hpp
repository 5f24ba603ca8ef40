// How each output's stored values are read, and the check that every row keeps to it.
#pragma once

#include <string>
#include <vector>

#include "data/manifest.hpp"
#include "trainer/family/histogram.hpp"
#include "trainer/model/sample_statistics.hpp"
#include "trainer/query/problem.hpp"

namespace glmfeed::trainer {

constexpr size_t max_classes = 1000;

// The columns of the tensor "y", or 0 without it.
int64_t count_targets(const data::Manifest& manifest);

// Whether a sample shows enough of a target to code it and to start from its mean. If not, as
// with a very rare class, all rows must be read.
bool is_conclusive(Family family, const SampleStatistics::Target& target);

// The names that a target's stored values stand for. Empty if it holds numbers.
std::span<const std::string> target_levels(const std::vector<data::Input>& inputs, int64_t target);

class Targets {
 public:
  // Throws if the data's targets cannot be of this family. The catalog must outlive it.
  Targets(Likelihood likelihood, const data::Catalog& catalog);

  // `statistics` is conclusive or covers all rows.
  void choose_codings(const SampleStatistics& statistics);
  void choose_classes(const Histogram& all_rows);
  // Takes a fitted model's codings and classes instead of choosing them.
  void take(std::vector<Coding> codings, std::vector<double> classes);

  [[nodiscard]] Coding coding(int64_t target) const {
    return codings_.empty() ? Coding{} : codings_[target];
  }
  [[nodiscard]] const std::vector<Coding>& codings() const { return codings_; }
  [[nodiscard]] const std::vector<double>& classes() const { return classes_; }
  // Such as `claims.csv: the target "count"`, and a value as the file spells it.
  [[nodiscard]] std::string name(int64_t target) const;
  [[nodiscard]] std::string spelling(int64_t target, double stored) const;

  // Throws, naming the cell, at a target outside the family's range, and at a weight or an
  // exposure that is not positive. Labels are checked once they are chosen.
  void check(const data::Batch& batch);
  // Whether a binomial target lay between 0 and 1 in some row that was sampled or checked.
  [[nodiscard]] bool has_proportions() const { return has_proportions_; }
  // A producer has checked such a row.
  void note_proportions() { has_proportions_ = true; }

 private:
  bool accepts(int64_t target, double value);
  [[nodiscard]] std::string fault(int64_t target, double value) const;

  Likelihood likelihood_;
  Response response_;  // Both are copied from the likelihood, as they are read for every row.
  bool allows_zero_;
  const data::Catalog& catalog_;
  std::vector<Coding> codings_;
  std::vector<double> classes_;
  bool has_proportions_ = false;
};

}  // namespace glmfeed::trainer
