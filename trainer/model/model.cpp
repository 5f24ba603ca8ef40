#include "trainer/model/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/serializer.hpp"
#include "design/bound_formula.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {

namespace {

// Where a position's block starts, among the positions and among the values, and its size.
struct BlockPlace {
  int64_t first = 0;
  int64_t offset = 0;
  int64_t size = 0;

  [[nodiscard]] int64_t row_start(int64_t a) const {
    return offset + (a - first) * (a - first + 1) / 2 - first;
  }
};

BlockPlace block_of(const Covariance& covariance, int64_t position) {
  for (int64_t offset = 0; const auto& [first, size] : covariance.blocks) {
    if (position >= first && position < first + size) return {first, offset, size};
    offset += size * (size + 1) / 2;
  }
  return {};
}

}  // namespace

double Covariance::at(size_t output, int64_t a, int64_t b) const {
  const BlockPlace block = block_of(*this, std::max(a, b));
  if (block.size == 0 || std::min(a, b) < block.first) return NAN;
  return values[output][block.row_start(std::max(a, b)) + std::min(a, b)];
}

double Covariance::variance_of(size_t output, int64_t first,
                               std::span<const double> factors) const {
  const BlockPlace block = block_of(*this, first);
  if (first + std::ssize(factors) > block.first + block.size) return NAN;
  std::vector<int64_t> used;
  double sum = 0;
  for (int64_t i = 0; i < std::ssize(factors); ++i) {
    if (factors[i] == 0) continue;
    const double* row = &values[output][block.row_start(first + i) + first];
    double with_earlier = 0;
    for (const int64_t j : used) with_earlier += row[j] * factors[j];
    sum += factors[i] * (2 * with_earlier + row[i] * factors[i]);
    used.push_back(i);
  }
  return sum < 0 ? 0 : sum;
}

bool Model::has_whole_covariance() const {
  return covariance.blocks == std::vector{std::pair<int64_t, int64_t>(0, std::ssize(coef[0]) + 1)};
}

std::vector<std::string> Model::level_labels(size_t term) const {
  const data::FormulaSpec none;
  return design::BoundFormula(formula ? *formula : none, inputs, keep_all_levels)
      .level_labels(term);
}

Query Model::query(const design::Design& design, SumsWanted wanted) const {
  Query own{spec.likelihood, Rows::scoring, std::vector<double>(design.features), {}, design};
  const std::vector<double> stored = classes();
  for (size_t k = 0; k < coef.size(); ++k) {
    QueryColumn& column = own.columns.emplace_back(QueryColumn{wanted});
    column.target = is_multinomial() ? 0 : static_cast<int64_t>(k);
    column.coding = is_multinomial() ? Coding::of_class(stored[k])
                    : labels.empty() ? Coding()
                                     : labels[k];
    column.coefficients = {intercept[k]};
    column.coefficients.insert(column.coefficients.end(), coef[k].begin(), coef[k].end());
    for (size_t j = 0; !effects.empty() && j < effects[k].size(); ++j)
      column.coefficients.push_back(std::isnan(effects[k][j]) ? 0 : effects[k][j]);
    column.coefficients.resize(design.features + 1);  // Sparse data has a width of its own.
  }
  return own;
}

int64_t Model::fitted_levels(const design::Design& design, const design::Term& term) const {
  return std::ranges::count_if(
      std::span(effects[0]).subspan(term.first - design.reported_features, term.size),
      [](double effect) { return !std::isnan(effect); });
}

double Model::test_dof(size_t output) const {
  if (!spec.has_dispersion() || output >= statistics.size()) return HUGE_VAL;
  if (clusters.empty()) return static_cast<double>(statistics[output].residual_dof);
  return static_cast<double>(std::ranges::min(clusters, {}, &Clustering::clusters).clusters - 1);
}

design::Design Model::term_design() const {
  design::Design own(inputs, keep_all_levels, formula);
  if (!spikes || spikes->units.empty()) return own;
  std::vector terms{design::Term::history(spikes->basis, std::ssize(spikes->units))};
  terms.insert(terms.end(), own.terms().begin(), own.terms().end());
  return design::Design(std::move(terms));
}

std::vector<size_t> Model::penalized_terms() const {
  std::vector<size_t> positions;
  for (size_t t = 0; !terms.empty() && t < terms[0].size(); ++t) {
    if (!terms[0][t].penalties.empty()) positions.push_back(t);
  }
  return positions;
}

std::vector<int64_t> Model::plain_features() const {
  std::vector<bool> is_penalized(coef[0].size());
  for (const size_t t : penalized_terms())
    std::fill_n(is_penalized.begin() + terms[0][t].first, terms[0][t].size, true);
  std::vector<int64_t> plain;
  for (int64_t j = 0; j < std::ssize(is_penalized); ++j) {
    if (!is_penalized[j]) plain.push_back(j);
  }
  return plain;
}

// Their features come last.
std::vector<std::pair<int64_t, const data::Covariate*>> Model::covariate_filters() const {
  std::vector<std::pair<int64_t, const data::Covariate*>> all;
  const std::vector<data::Covariate>& covariates = spikes.value().covariate_bases;
  int64_t first = std::ssize(coef[0]);
  for (size_t i = covariates.size(); i-- > 0;) {
    const data::Covariate& own = covariates[i];
    if (formula && own.basis.lags == 0) continue;
    if ((first -= own.features()) >= 0) all.emplace(all.begin(), first, &own);
  }
  return all;
}

std::vector<double> Model::classes() const {
  std::vector<double> stored;
  if (!is_multinomial()) return stored;
  const auto levels = target_levels(inputs, 0);
  for (const std::string& name : outputs) {
    const auto level = std::ranges::find(levels, name);
    auto value = static_cast<double>(level - levels.begin());
    const char* end = name.data() + name.size();
    if (levels.empty() ? std::from_chars(name.data(), end, value).ptr == end
                       : level != levels.end()) {
      stored.push_back(value);
    }
  }
  return stored;
}

std::string Model::family_label() const {
  const auto [family, link, shape] = spec.likelihood;
  if (is_multinomial()) return fmt::format("multinomial of {} classes", coef.size());
  const std::string detail =
      family == Family::tweedie ? fmt::format(" (power {:g})", shape)
      : family == Family::negative_binomial
          ? fmt::format(" (theta {:.6g}{})", shape, is_theta_estimated ? ", estimated" : "")
          : "";
  return fmt::format("{}{}, {} link", name_of(family), detail, name_of(link));
}

std::string Model::output_label(int64_t output) const {
  return outputs.empty() ? fmt::format("output {}", output) : outputs[output];
}

std::string Model::feature_label(int64_t feature) const {
  return features.empty() ? std::to_string(feature) : features[feature];
}

void list_fields(Fields& field, TracePoint& point) {
  field("pass", point.pass);
  field("iteration", point.iteration);
  field("seconds", point.seconds);
  field("objective", point.objective);
  field("loss", point.loss);
}

void list_fields(Fields& field, PassScores& scores) {
  field("loss", scores.loss);
  field("error", scores.error);
  field("validation_loss", scores.validation_loss);
  field("validation_error", scores.validation_error);
  field("step_share", scores.step_share);
}

void list_fields(Fields& field, PassRecord& record) {
  field("objective", record.objective);
  field("seconds", record.seconds);
  field("rows_per_second", record.rows_per_second);
  field("bytes_per_second", record.bytes_per_second);
  field("scores", record.scores);
}

std::vector<int64_t> Model::unfitted_features() const {
  std::vector<int64_t> unfitted;
  if (!has_left_out_rows() || aliased.empty() || level_weights.empty()) return unfitted;
  const design::Design design = term_design();
  for (size_t t = 0; t < std::min(level_weights.size(), design.row_terms().size()); ++t) {
    const design::Term& term = design.row_terms()[t];
    if (std::ssize(level_weights[t]) != term.levels || term.levels == 0 || term.is_random) continue;
    for (int64_t j = 0; j < term.size; ++j) {
      if (level_weights[t][term.baseline() + j / term.width] == 0)
        unfitted.push_back(term.first + j);
    }
  }
  return unfitted;
}

}  // namespace glmfeed::trainer
