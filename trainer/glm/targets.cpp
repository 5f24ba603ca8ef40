#include "trainer/glm/targets.hpp"

#include <algorithm>

#include "wire/error.hpp"

namespace glmfeed {
namespace {

bool within_unit_interval(const Survey::Target& target) {
  return target.least >= 0 && target.most <= 1;
}

// Two values are labels, of which the larger is the positive one. More are proportions, or wrong.
Coding binomial_coding(const Survey::Target& target) {
  const std::vector<double>& values = target.values;
  if (values.size() == 1) return values[0] == -1 ? Coding{-1, 1} : Coding{};
  if (values.size() > 2 && within_unit_interval(target)) return {};
  return {std::min(values[0], values[1]), std::max(values[0], values[1])};
}

}  // namespace

bool is_conclusive(Family family, const Survey::Target& target) {
  if (target.values.empty()) return false;
  if (family == Family::poisson) return target.least < 0 || target.most > 0;
  if (family != Family::binomial || target.values.size() > 2) return true;
  // Two values such as 0 and 0.5 may be labels, or the commonest of many proportions.
  return target.values.size() == 2 &&
         (!within_unit_interval(target) || (target.least == 0 && target.most == 1));
}

Targets::Targets(const ModelSpec& spec, const Survey& survey, const Catalog& catalog)
    : spec_(spec), catalog_(catalog) {
  for (const Survey::Target& target : survey.targets()) {
    rules_.push_back(
        {spec.likelihood.family == Family::binomial ? binomial_coding(target) : Coding{}, target});
  }
}

Targets::Targets(const ModelSpec& spec, const std::vector<Coding>& codings, const Catalog& catalog)
    : spec_(spec), catalog_(catalog) {
  for (const Coding& coding : codings) rules_.push_back({coding, {}});
}

std::string Targets::name(int64_t output) const {
  const Manifest& manifest = catalog_.manifest();
  if (!manifest.target_names.empty()) {
    return fmt::format("{}: the target \"{}\"", manifest.files[0].path,
                       manifest.target_names[output]);
  }
  const std::string& path =
      (manifest.label_files.empty() ? manifest.files : manifest.label_files)[0].path;
  return rules_.size() == 1 ? fmt::format("{}: the target", path)
                            : fmt::format("{}: column {} of the target", path, output);
}

std::vector<Output> Targets::outputs() const {
  std::vector<Output> outputs;
  const Manifest& manifest = catalog_.manifest();
  for (int64_t target = 0; target < std::ssize(rules_); ++target) {
    const Rule& rule = rules_[target];
    if (manifest.is_recording() && rule.seen.most == 0) continue;
    const double mean = rule.coding(rule.seen.moments.mean());
    const bool at_edge =
        rule.seen.values.size() == 1 &&
        ((spec_.likelihood.family == Family::poisson && mean == 0) ||
         (spec_.likelihood.family == Family::binomial && (mean == 0 || mean == 1)));
    if (at_edge && spec_.intercept) {
      throw input_error("{} is {} in every row, so a {} model has no optimum", name(target),
                        rule.seen.values[0], name_of(spec_.likelihood.family));
    }
    outputs.push_back(
        {target, rule.coding, spec_.intercept ? predictor_at(spec_.likelihood.link, mean) : 0});
  }
  if (outputs.empty()) {
    throw input_error("{}: no target unit has a spike in any row; do the --intervals cover them?",
                      manifest.files[0].path);
  }
  return outputs;
}

std::optional<std::string> Targets::fault(const Rule& rule, double value) const {
  if (spec_.likelihood.family == Family::poisson) {
    if (value >= 0) return std::nullopt;
    return fmt::format("{} is negative, but a poisson target is a count or a rate", value);
  }
  const Coding& coding = rule.coding;
  if (coding == Coding{} ? value >= 0 && value <= 1 : value == coding.low || value == coding.high) {
    return std::nullopt;
  }
  return fmt::format(
      "{} is neither {} nor {}, but a binomial target has two values, or proportions from 0 to 1",
      value, coding.low, coding.high);
}

void Targets::check(const Batch& batch) const {
  if (spec_.likelihood.family == Family::gaussian || catalog_.manifest().is_recording()) return;
  const int y = find_tensor(batch.schema, targets_name);
  int64_t row = 0;
  for (const Block& block : batch.blocks) {
    const Bytes converted = block.tensors[y].float64_values();
    const double* value = converted.as<double>().data();
    for (const int64_t end = row + block.rows; row < end; ++row) {
      for (int64_t output = 0; output < std::ssize(rules_); ++output) {
        if (const auto found = fault(rules_[output], *value++)) {
          throw input_error("{}: {}", catalog_.name_cell(batch, y, row, output), *found);
        }
      }
    }
  }
}

}  // namespace glmfeed
