#include "cli/spike_flags.hpp"

#include <cmath>

#include "design/basis.hpp"

namespace glmfeed::cli {
namespace {

constexpr std::string_view default_basis = "raised-cosine-log:5";

int64_t count_lags(Seconds history, data::Nanoseconds bin, std::string_view flag) {
  const double bins = history / data::seconds_of(bin);
  const double bin_ms = data::seconds_of(bin) * 1e3;
  if (bins < 0.5 || bins > data::max_lags) {
    throw input_error("{} {:g}ms: the history must be 1 to {} bins of {:g}ms", flag, history * 1e3,
                      data::max_lags, bin_ms);
  }
  // A bin such as 1/30 ms was rounded by up to half a nanosecond.
  const int64_t lags = std::llround(bins);
  const data::Nanoseconds excess = std::abs(data::nanoseconds_of(history) - lags * bin);
  if (excess > std::min(lags / 2 + 1, bin / 100)) {
    throw input_error(
        "{} {:.10g}ms is no whole number of bins of {:.10g}ms; take {:.10g}ms or {:.10g}ms", flag,
        history * 1e3, bin_ms, std::max(1.0, std::floor(bins)) * bin_ms,
        std::max(2.0, std::ceil(bins)) * bin_ms);
  }
  return lags;
}

}  // namespace

void SpikeFlags::add_file_flags(Flags flags) {
  flags.flag("--spikes", is_on_, "DATA is spike times: a table of time,unit, NWB or phy folders");
  flags.text("--intervals", "FILE", options_.intervals,
             "A table of start,end, or FILE.nwb#TABLE (default: all observed time)");
  flags.text("--covariates", "FILE", options_.covariates, "A table of time and further features");
  flags.real("--sample-rate", "HZ", options_.sample_rate,
             "Of a phy folder (default: from params.py)", "above 0",
             [](double rate) { return rate > 0; });
}

void SpikeFlags::add_design_flags(Flags flags) {
  flags.duration("--bin", bin_, "The width of a bin, such as 0.1ms");
  flags.duration("--history", history_, "How far back spikes count, in whole bins");
  flags.text("--basis", "KIND:K", basis_,
             "raised-cosine-log, raised-cosine-linear or bspline (default " +
                 std::string(default_basis) + ")");
  flags
      .list("--units", "IDS", options_.units,
            "The source units, such as 3,10-19 or imec0:3 (default: all)")
      .comma_separated();
  flags
      .list("--quality", "LABELS", options_.quality,
            "Only units so labelled, or all (default: all but noise)")
      .comma_separated();
  flags.list("--covariate-basis", "[COL=]KIND:K", covariate_bases_,
             "Take a covariate's history, not its value (no COL: of all)");
  flags.duration("--covariate-history", covariate_history_, "For those (default: --history)");
  flags.choice<data::Resampling>("--resample", resampling_, "Covariates between their samples");
}

std::optional<std::string_view> SpikeFlags::any_given() const {
  const std::initializer_list<std::pair<std::string_view, bool>> flags{
      {"--intervals", !options_.intervals.empty()},
      {"--covariates", !options_.covariates.empty()},
      {"--sample-rate", options_.sample_rate > 0},
      {"--bin", bin_.has_value()},
      {"--history", history_.has_value()},
      {"--basis", basis_.has_value()},
      {"--units", !options_.units.empty()},
      {"--quality", !options_.quality.empty()},
      {"--covariate-basis", !covariate_bases_.empty()},
      {"--covariate-history", covariate_history_.has_value()},
      {"--resample", resampling_.has_value()}};
  for (const auto& [name, is_given] : flags) {
    if (is_given) return name;
  }
  return std::nullopt;
}

data::Nanoseconds SpikeFlags::bin() const {
  constexpr Seconds widest = data::max_seconds / data::max_lags;
  const Seconds width = bin_.value_or(0);
  if (width < 1e-9 || width > widest) {
    throw input_error("--bin: the width must be from 1ns to {:g}s", widest);
  }
  return data::nanoseconds_of(width);
}

std::optional<data::SpikeOptions> SpikeFlags::resolve_for(const data::Dataset& dataset) const {
  if (!is_on_) {
    if (const auto flag = any_given()) throw input_error("{} needs --spikes", *flag);
    return std::nullopt;
  }
  const bool are_counts = dataset.as_arrays && !basis_ && covariate_bases_.empty();
  if (!bin_ || !(history_ || are_counts)) {
    throw input_error("--spikes needs --bin and --history, such as --bin 1ms --history 20ms");
  }
  data::SpikeOptions options = options_;
  options.bin_ns = bin();
  const int64_t lags = history_ ? count_lags(*history_, options.bin_ns, "--history") : 0;
  if (lags > 0)
    options.basis =
        design::make_basis(basis_.value_or(std::string(default_basis)), lags, "--basis");
  options.resampling = resampling_.value_or(data::Resampling::linear);
  if (options.covariates.empty() && (!covariate_bases_.empty() || resampling_)) {
    throw input_error("{} needs --covariates", resampling_ ? "--resample" : "--covariate-basis");
  }
  if (covariate_history_ && covariate_bases_.empty()) {
    throw input_error("--covariate-history needs --covariate-basis");
  }
  const int64_t covariate_lags =
      covariate_history_ ? count_lags(*covariate_history_, options.bin_ns, "--covariate-history")
                         : lags;
  for (const std::string& wish : covariate_bases_) {
    const size_t equals = wish.rfind('=');
    options.covariate_bases.push_back(
        {equals == std::string::npos ? "" : wish.substr(0, equals),
         design::make_basis(wish.substr(equals + 1), covariate_lags, "--covariate-basis")});
  }
  return options;
}

std::optional<data::SpikeOptions> SpikeFlags::resolve(
    const std::optional<data::SpikeOptions>& fitted) const {
  if (!fitted) {
    if (!is_on_ && !any_given()) return std::nullopt;
    throw input_error("{}: the model is not of spikes", any_given().value_or("--spikes"));
  }
  const auto refuse = [](bool differs, std::string_view flag) {
    if (differs) throw input_error("{}: the model settles this, so leave it out", flag);
  };
  refuse(bin_ && bin() != fitted->bin_ns, "--bin");
  refuse(history_ && count_lags(*history_, fitted->bin_ns, "--history") != fitted->basis.lags,
         "--history");
  refuse(basis_ && basis_ != fitted->basis.name, "--basis");
  refuse(resampling_ && resampling_ != fitted->resampling, "--resample");
  refuse(!options_.units.empty(), "--units");
  refuse(!options_.quality.empty(), "--quality");
  refuse(!covariate_bases_.empty(), "--covariate-basis");
  refuse(covariate_history_.has_value(), "--covariate-history");
  return options_;
}

}  // namespace glmfeed::cli
