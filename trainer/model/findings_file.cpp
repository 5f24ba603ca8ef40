// The keys of a model file for its effects, covariance, tests and diagnostics.
#include <algorithm>

#include "trainer/model/json_file.hpp"

namespace glmfeed::trainer {
namespace {

using Rows2d = std::vector<std::vector<double>>;

// A key that only some files have, of rows that may be long and may hold NaN.
void list_rows(JsonFields field, const char* key, Rows2d& rows) {
  field.allow_nan({key});
  if (field.is_reading ? field.has(key) : !rows.empty()) field.matrix(key, rows);
}

bool has_shape(const Rows2d& rows, size_t count, size_t width) {
  return rows.size() == count &&
         std::ranges::all_of(rows, [&](const auto& row) { return row.size() == width; });
}

void list_breakdown(JsonFields field, Breakdown& breakdown) {
  field("name", breakdown.name);
  field.resize_as("weight", breakdown.bins);
  field.nullable("levels", breakdown.levels);
  if (breakdown.levels > 0) field.column("label", breakdown.bins, &Bin::label);
  for (const auto& [key, member] : {std::pair("value", &Bin::value),
                                    {"weight", &Bin::weight},
                                    {"exposure", &Bin::exposure},
                                    {"actual", &Bin::actual},
                                    {"expected", &Bin::expected},
                                    {"squares", &Bin::squares}}) {
    field.allow_nan({key});
    field.column(key, breakdown.bins, member);
  }
}

void list_bootstrap(JsonFields field, Model& model) {
  if (!field.includes("bootstrap", model.bootstrap.has_value())) return;
  Bootstrap& bootstrap = model.bootstrap ? *model.bootstrap : model.bootstrap.emplace();
  field("bootstrap", bootstrap.replicates);
  field("bootstrap_failures", bootstrap.failures);
  list_rows(field, "bootstrap_lower", bootstrap.lower);
  list_rows(field, "bootstrap_upper", bootstrap.upper);
  list_rows(field, "bootstrap_chosen", bootstrap.chosen);
  const auto fits = [&](const Rows2d& rows) {
    return has_shape(rows, model.coef.size(), model.coef[0].size() + 1);
  };
  field.require(fits(bootstrap.lower) && fits(bootstrap.upper) &&
                    (bootstrap.chosen.empty() || fits(bootstrap.chosen)),
                "the bootstrap and coef differ in shape");
}

void list_covariance(JsonFields field, Model& model) {
  Covariance& covariance = model.covariance;
  if (!field.includes("covariance", !covariance.blocks.empty())) return;
  field("covariance_blocks", covariance.blocks);
  list_rows(field, "covariance", covariance.values);
  int64_t end = 0;
  int64_t count = 0;
  for (const auto& [first, size] : covariance.blocks) {
    field.require(first >= end && size > 0 && size <= std::ssize(model.coef[0]) + 1 - first,
                  "a block of the covariance is out of range");
    end = first + size;
    count += size * (size + 1) / 2;
  }
  field.require(has_shape(covariance.values, model.coef.size(), count),
                "the covariance and its blocks differ in shape");
}

}  // namespace

void list_diagnostics(JsonFields field, Diagnostics& diagnostics) {
  field.figure("gini", diagnostics.gini);
  field.figure("auc", diagnostics.auc);
  field("deciles", diagnostics.deciles, list_breakdown);
  field("residuals", diagnostics.residuals, list_breakdown);
  field("inputs", diagnostics.inputs, list_breakdown);
}

void list_findings(JsonFields field, Model& model) {
  field.require(!model.coef.empty(), "it has no coefficients");
  field.allow_nan({"null_deviance"});
  field.nullable("null_deviance", model.null_deviance);
  field.optional("dispersion_estimated", model.spec.estimates_dispersion);
  field.nullable("clusters", model.clusters, [](JsonFields own, Clustering& way) {
    own("name", way.name);
    own.nullable("count", way.clusters);
  });
  list_bootstrap(field, model);
  list_covariance(field, model);
  list_rows(field, "coupling_p_values", model.coupling_p_values);
  list_rows(field, "coupling_q_values", model.coupling_q_values);
  const size_t outputs = model.coupling_p_values.empty() ? 0 : model.coef.size();
  const size_t sources = model.spikes ? model.spikes->units.size() : 0;
  field.require(has_shape(model.coupling_p_values, outputs, sources) &&
                    has_shape(model.coupling_q_values, outputs, sources),
                "the tests of the couplings do not match the units");
  list_rows(field, "level_weights", model.level_weights);
  list_rows(field, "effects", model.effects);
  field.nullable("diagnostics", model.diagnostics, list_diagnostics);
  field.require(model.diagnostics.empty() || model.diagnostics.size() == model.coef.size(),
                "diagnostics and coef differ in length");
}

}  // namespace glmfeed::trainer
