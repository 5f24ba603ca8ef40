#include "trainer/model/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/serializer.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {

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

}  // namespace glmfeed::trainer
