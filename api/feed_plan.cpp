#include "api/feed_plan.hpp"

#include <algorithm>
#include <cmath>

#include "api/field_table.hpp"
#include "api/syntax.hpp"
#include "base/text.hpp"
#include "design/basis.hpp"

namespace glmfeed::api {
namespace {

int64_t count_lags(Seconds history, data::Nanoseconds bin, std::string_view field) {
  const double bins = history / data::seconds_of(bin);
  const double bin_ms = data::seconds_of(bin) * 1e3;
  if (bins < 0.5 || bins > data::max_lags) {
    throw input_error("[[{}={:g}ms]]: the history must be 1 to {} bins of {:g}ms", field,
                      history * 1e3, data::max_lags, bin_ms);
  }
  // A bin such as 1/30 ms was rounded by up to half a nanosecond.
  const int64_t lags = std::llround(bins);
  const data::Nanoseconds excess = std::abs(data::nanoseconds_of(history) - lags * bin);
  if (excess > std::min(lags / 2 + 1, bin / 100)) {
    throw input_error(
        "[[{}={:.10g}ms]] is no whole number of bins of {:.10g}ms; take {:.10g}ms or {:.10g}ms",
        field, history * 1e3, bin_ms, std::max(1.0, std::floor(bins)) * bin_ms,
        std::max(2.0, std::ceil(bins)) * bin_ms);
  }
  return lags;
}

int64_t history_lags(const DataSpec& spec, data::Nanoseconds bin) {
  return spec.history > 0.0 ? count_lags(spec.history.value_or(0), bin, "history") : 0;
}

data::Nanoseconds bin_width(Seconds width) {
  constexpr Seconds widest = data::max_seconds / data::max_lags;
  if (width < 1e-9 || width > widest) {
    throw input_error("[[bin]]: the width must be from 1ns to {:g}s", widest);
  }
  return data::nanoseconds_of(width);
}

// The first field that only a recording can have, other than `spikes` itself.
std::optional<std::string_view> given_spike_field(DataSpec spec) {
  spec.spikes = false;
  for (const Field& field : fields_of(spec)) {
    if (field.group == spike_group && field.is_given()) return field.name;
  }
  return std::nullopt;
}

data::SpikeOptions recording_of(const DataSpec& spec) {
  return {.intervals = spec.intervals.value_or(""),
          .units = spec.units,
          .quality = spec.quality,
          .sample_rate = spec.sample_rate.value_or(0),
          .covariates = spec.covariates.value_or("")};
}

data::SpikeOptions binned_recording_of(const DataSpec& spec, bool as_arrays) {
  const bool are_counts = as_arrays && !spec.basis && spec.covariate_basis.empty();
  if (!spec.bin || !(spec.history || are_counts)) {
    throw input_error(
        "[[spikes]] needs [[bin]] and [[history]], such as [[bin=1ms]] [[history=20ms]]");
  }
  data::SpikeOptions options = recording_of(spec);
  options.bin_ns = bin_width(*spec.bin);
  const int64_t lags = history_lags(spec, options.bin_ns);
  if (lags == 0 && !as_arrays &&
      (options.covariates.empty() || !spec.units.empty() || spec.basis)) {
    throw input_error(
        "[[history=0]] leaves out all couplings, so it needs [[covariates]], and takes no "
        "[[basis]] or [[units]]; [[target]] chooses units");
  }
  if (lags > 0) {
    options.basis =
        design::make_basis(spec.basis.value_or(std::string(usual_basis)), lags, "[[basis]]");
  }
  options.resampling =
      syntax::chosen<data::Resampling>(spec.resample).value_or(data::Resampling::linear);
  if (options.covariates.empty() && (!spec.covariate_basis.empty() || spec.resample)) {
    throw input_error("{} needs [[covariates]]",
                      spec.resample ? "[[resample]]" : "[[covariate_basis]]");
  }
  if ((spec.covariate_history || spec.covariate_lag_zero) && spec.covariate_basis.empty()) {
    throw input_error("{} needs [[covariate_basis]]",
                      spec.covariate_history ? "[[covariate_history]]" : "[[covariate_lag_zero]]");
  }
  if (lags == 0 && !spec.covariate_history && !spec.covariate_basis.empty())
    throw input_error("with [[history=0]], [[covariate_basis]] needs [[covariate_history]]");
  options.has_lag_zero = spec.covariate_lag_zero;
  const int64_t covariate_lags =
      spec.covariate_history
          ? count_lags(*spec.covariate_history, options.bin_ns, "covariate_history")
          : lags;
  for (const std::string& given : spec.covariate_basis) {
    const size_t equals = given.rfind('=');
    options.covariate_bases.push_back(
        {equals == std::string::npos ? "" : given.substr(0, equals),
         design::make_basis(given.substr(equals + 1), covariate_lags, "[[covariate_basis]]")});
  }
  return options;
}

data::Dataset dataset_without_spikes(const DataSpec& spec) {
  return {.paths = spec.data,
          .format = spec.format.value_or(""),
          .labels = spec.labels,
          .targets = spec.target,
          .features = spec.features,
          .batch_rows = spec.batch_rows.value_or(0),
          .batch_bytes = spec.batch_bytes.value_or(data::Dataset().batch_bytes),
          .excluded = spec.exclude,
          .categorical = spec.categorical,
          .keep_all_levels = spec.keep_all_levels,
          .weight = spec.weight.value_or(""),
          .offset = spec.offset.value_or(""),
          .exposure = spec.exposure.value_or(""),
          .csv = {.delimiter = spec.delimiter.value_or(""),
                  .decimal = spec.decimal.value_or(""),
                  .skip_rows = spec.skip_rows,
                  .skip_footer = spec.skip_footer,
                  .quotes = syntax::chosen<data::Quotes>(spec.quotes),
                  .has_units_row = spec.units_row},
          .na_values = spec.na_values,
          .are_files_live = spec.live_files};
}

}  // namespace

data::Dataset dataset_of(const DataSpec& spec, bool as_arrays) {
  data::Dataset dataset = dataset_without_spikes(spec);
  dataset.as_arrays = as_arrays;
  if (spec.spikes) {
    dataset.spikes = binned_recording_of(spec, as_arrays);
  } else if (const auto field = given_spike_field(spec)) {
    throw input_error("[[{}]] needs [[spikes]]", *field);
  }
  return dataset;
}

data::Dataset dataset_of(const DataSpec& spec, const std::optional<data::SpikeOptions>& fitted) {
  const auto refuse = [](bool differs, std::string_view field) {
    if (differs) throw input_error("[[{}]]: the model settles this, so leave it out", field);
  };
  refuse(!spec.exclude.empty(), "exclude");
  refuse(!spec.categorical.empty(), "categorical");
  refuse(spec.keep_all_levels, "keep_all_levels");
  data::Dataset dataset = dataset_without_spikes(spec);
  if (!fitted) {
    const auto field = given_spike_field(spec);
    if (!spec.spikes && !field) return dataset;
    throw input_error("[[{}]]: the model is not of spikes", field.value_or("spikes"));
  }
  refuse(spec.bin && bin_width(*spec.bin) != fitted->bin_ns, "bin");
  refuse(spec.history && history_lags(spec, fitted->bin_ns) != fitted->basis.lags, "history");
  refuse(spec.basis && spec.basis != fitted->basis.name, "basis");
  refuse(spec.resample && *spec.resample != name_of(fitted->resampling), "resample");
  refuse(!spec.units.empty(), "units");
  refuse(!spec.quality.empty(), "quality");
  refuse(!spec.covariate_basis.empty(), "covariate_basis");
  refuse(spec.covariate_history.has_value(), "covariate_history");
  refuse(spec.covariate_lag_zero && !fitted->has_lag_zero, "covariate_lag_zero");
  dataset.spikes = recording_of(spec);
  return dataset;
}

data::PatchOptions patches_of(const PatchSpec& spec, const DataSpec& data,
                              data::Shuffling shuffle) {
  if (spec.window.empty() && !spec.stride.empty()) throw input_error("[[stride]] needs [[window]]");
  data::PatchOptions options{.variables = spec.variables,
                             .is_implied = spec.variables.empty() && spec.window.empty(),
                             .shuffle = shuffle,
                             .memory_bytes = spec.patch_memory};
  if (options.is_implied) return options;
  if (data.spikes) throw input_error("[[spikes]] has no named dimensions for patches");
  if (!data.labels.empty() || !data.target.empty() || !data.features.empty())
    throw input_error("patches have no features or target; name each array in [[variables]]");
  for (const std::string& given : spec.window) {
    const auto [dimension, size] = syntax::parse_steps(given).value();
    if (std::ranges::count(options.windows, dimension, &data::Window::dimension) > 0)
      throw input_error("[[window]] has the dimension {} twice", in_quotes(dimension));
    options.windows.push_back({dimension, size, size});
  }
  for (const std::string& given : spec.stride) {
    const auto [dimension, stride] = syntax::parse_steps(given).value();
    const auto window = std::ranges::find(options.windows, dimension, &data::Window::dimension);
    if (window == options.windows.end())
      throw input_error("[[stride]]: the dimension {} has no [[window]]", in_quotes(dimension));
    window->stride = stride;
  }
  return options;
}

void check_patch_memory(const PatchSpec& spec, const data::Manifest& manifest) {
  if (spec.patch_memory && !manifest.cube)
    throw input_error("[[patch_memory]] needs [[window]] or [[variables]]");
}

design::Formula add_formula(const std::string& text, data::Dataset& dataset) {
  design::Formula formula = design::Formula::parse(text);
  if (!dataset.features.empty())
    throw input_error("[[formula]] names the features, so leave out [[features]]");
  if (formula.target && !dataset.targets.empty())
    throw input_error("[[formula]] names the target, so leave out its left side or [[target]]");
  if (dataset.spikes &&
      (formula.target || !formula.offsets.empty() || dataset.spikes->covariates.empty() ||
       (formula.terms.empty() && !formula.has_dot))) {
    throw input_error(
        "[[formula]]: for [[spikes]] it has terms of the [[covariates]], and no left side or "
        "offset, as in '~ te(x, y)'");
  }
  if (dataset.spikes && !formula.absorbed.empty())
    throw input_error("[[formula]]: for [[spikes]] nothing is absorbed; write C(...) or re(...)");
  dataset.formula = {text};
  return formula;
}

}  // namespace glmfeed::api
