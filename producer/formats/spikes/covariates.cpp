#include "producer/formats/spikes/covariates.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "design/expression.hpp"
#include "producer/formats/table/formula_inputs.hpp"
#include "producer/formats/table/level_codes.hpp"

namespace glmfeed::producer {
namespace {

// Turns the samples into codes of the input's levels, which it first finds if there are none.
void encode(TimeSeries& series, data::Input& input, const std::string& path) {
  std::map<double, std::string> spellings;
  for (const double sample : series.samples) {
    if (std::isnan(sample) || spellings.contains(sample)) continue;
    spellings[sample] = series.words.empty() ? fmt::format("{}", sample)
                                             : series.words[static_cast<size_t>(sample)];
  }
  if (input.levels.empty()) {
    for (const auto& [sample, spelling] : spellings) input.levels.push_back(spelling);
    if (!series.words.empty()) data::sort_levels(input.levels);
    std::ranges::stable_sort(input.levels, {}, [&](const std::string& level) {
      return std::ranges::find(series.order, level) - series.order.begin();
    });
  }
  const LevelCodes codes(input);
  for (double& sample : series.samples) {
    if (std::isnan(sample)) continue;
    const std::string& level = spellings[sample];
    if ((sample = codes.find(level)) >= 0) continue;
    throw input_error("{}: column {}: {}", path, in_quotes(input.name),
                      unseen_level_fault(input, level));
  }
}

// A stray word must not turn a column of numbers into a category.
void refuse_words_among_numbers(const std::vector<std::string>& words, const std::string& name,
                                const std::string& path) {
  const auto is_number = [](const std::string& word) { return parse_number(word).has_value(); };
  const auto word = std::ranges::find_if_not(words, is_number);
  if (word == words.end() || 2 * std::ranges::count_if(words, is_number) <= std::ssize(words))
    return;
  throw input_error("{}: column {}: {} is not a number; for a category, write C({})", path,
                    in_quotes(name), in_quotes(*word), printable(name, 200));
}

}  // namespace

Covariates::Covariates(const data::SpikeOptions& options, const data::Dataset& dataset,
                       const std::vector<data::Input>& known, const Root& root)
    : formula(dataset.formula), options_(options) {
  const std::unique_ptr<SeriesSource> source = open_series(options.covariates, dataset, root);
  file = source->file;
  series_ = source->read(
      formula ? choose_for_formula(*source, *formula) : choose_columns(*source, dataset),
      formula.has_value());
  interpolations_.resize(columns.size(), {options.resampling == data::Resampling::hold});
  for (const data::Covariate& column : columns) {
    column.basis.check();
    features += column.features();
    lags = std::max(lags, options.covariate_delay(column.basis.lags));
  }
  if (formula) list_inputs(*formula, known);
}

// The formula's columns come first, and then those that have a basis.
std::vector<int64_t> Covariates::choose_for_formula(const SeriesSource& source,
                                                    data::FormulaSpec& spec) {
  const ColumnNames& header = source.header();
  if (spec.dot.empty() && design::Formula::parse(spec.text).has_dot) {
    for (const int64_t position : source.usual_columns())
      spec.dot.push_back(header.names()[position]);
  }
  const design::Formula parsed = design::Formula::parse(spec.text, spec.dot);
  std::vector<int64_t> positions;
  for (const design::Node* column : parsed.term_columns()) {
    const int64_t position = find_formula_column(header, spec.text, *column);
    if (std::ranges::count(positions, position) > 0) continue;
    columns.push_back({header.names()[positions.emplace_back(position)], {}});
  }
  for (const data::Covariate& request : options_.covariate_bases) {
    if (request.basis.lags == 0) continue;
    if (request.name.empty())
      throw input_error("with [[formula]], [[covariate_basis]] must name its column");
    columns.push_back(
        {header.names()[positions.emplace_back(header.find({request.name})[0])], request.basis});
  }
  spec.row_values = 0;
  for (const auto& term : parsed.terms) spec.row_values += parsed.width_of(term);
  return positions;
}

void Covariates::Interpolation::follow(const design::Formula& formula, const std::string& column) {
  for (const design::Variable& own : formula.variables) {
    if (!design::is_among(column, design::columns_in(own.expression))) continue;
    // Only a straight line tells where the column of a cyclic expression wraps.
    const double slope = own.period > 0 ? design::constant_slope(own.expression) : 0;
    if (slope != 0) period = own.period / std::abs(slope);
    if (own.buckets > 0 || (own.period > 0 && slope == 0)) holds = true;
  }
}

void Covariates::list_inputs(const data::FormulaSpec& spec, const std::vector<data::Input>& known) {
  const design::Formula parsed = design::Formula::parse(spec.text, spec.dot);
  const std::vector<const design::Node*> of_levels = parsed.level_columns();
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string& name = columns[i].name;
    interpolations_[i].follow(parsed, name);
    const auto found = std::ranges::find(known, folded(name),
                                         [](const data::Input& own) { return folded(own.name); });
    const bool has_words = !series_[i].words.empty();
    if (found == known.end() && !design::is_among(name, of_levels))
      refuse_words_among_numbers(series_[i].words, name, file.path);
    const bool is_coded =
        found != known.end() ? found->is_coded() : has_words || design::is_among(name, of_levels);
    if (has_words && (!is_coded || columns[i].basis.lags > 0))
      throw input_error("{}: column {} holds words, and must hold numbers", file.path,
                        in_quotes(name));
    for (int64_t k = 0; k < columns[i].basis.functions; ++k)
      inputs.push_back({.name = fmt::format("{}[{}]", name, k), .is_covariate = true});
    if (columns[i].basis.lags > 0) continue;
    data::Input& input = inputs.emplace_back(
        found != known.end() ? *found : data::Input{.name = name, .is_covariate = true});
    if (is_coded || !input.levels.empty()) interpolations_[i].holds = true;
    if (!is_coded) continue;
    input.kind = data::InputKind::category;
    encode(series_[i], input, file.path);
  }
}

// A basis given for one column overrides a basis given for all.
std::vector<int64_t> Covariates::choose_columns(const SeriesSource& source,
                                                const data::Dataset& dataset) {
  const ColumnNames& header = source.header();
  std::vector<int64_t> positions =
      dataset.features.empty() ? source.usual_columns() : header.find(dataset.features);
  for (const int64_t position : positions) columns.push_back({header.names()[position], {}});
  for (const bool named : {false, true}) {
    for (const data::Covariate& request : options_.covariate_bases) {
      if (request.name.empty() == named) continue;
      bool is_used = false;
      for (data::Covariate& column : columns) {
        if (named && lower_case(column.name) != lower_case(request.name)) continue;
        column.basis = request.basis;
        is_used = true;
      }
      if (is_used) continue;
      throw input_error("[[covariate_basis]]: \"{}\" is none of the covariates in {}", request.name,
                        file.path);
    }
  }
  return positions;
}

void Covariates::check_coverage(data::Nanoseconds start, data::Nanoseconds end,
                                std::vector<std::string>& warnings) const {
  for (const TimeSeries& own : series_) {
    if (&*std::ranges::find(series_, own.times, &TimeSeries::times) == &own)
      check_times(own, {start, end}, warnings);
  }
  for (const data::Input& input : inputs) {
    if (auto warning = data::warn_of_letter_case(file.path, input.name, input.levels))
      warnings.push_back(std::move(*warning));
  }
}

// Checks the times of `series`, for all columns that share them.
void Covariates::check_times(const TimeSeries& series,
                             std::pair<data::Nanoseconds, data::Nanoseconds> bins,
                             std::vector<std::string>& warnings) const {
  const auto [start, end] = bins;
  const std::vector<data::Nanoseconds>& times = *series.times;
  std::vector<const std::vector<double>*> lines;
  for (size_t i = 0; i < series_.size(); ++i) {
    if (series_[i].times == series.times && !interpolations_[i].holds)
      lines.push_back(&series_[i].samples);
  }
  const bool holds = lines.empty();
  const data::Nanoseconds last = holds ? std::max(end, times.back()) : times.back();
  const std::string cover =
      fmt::format("{} covers {} to {} s, but the bins lie from {} to {} s", file.path,
                  data::seconds_of(times.front()), data::seconds_of(times.back()),
                  data::seconds_of(start), data::seconds_of(end));
  if (times.front() >= end || last <= start)
    throw input_error("{}; is it on another clock?", cover);
  const bool is_short =
      times.front() > start + options_.bin_ns / 2 || last < end - options_.bin_ns / 2;
  // The series of one file often have the same times.
  if (is_short && std::ranges::count(warnings, cover) == 0) warnings.push_back(cover);
  // Times in milliseconds reach a thousand times too far, and leave seconds between samples.
  const double length = data::seconds_of(times.back() - times.front());
  if (length > 300 * data::seconds_of(end - start) && length > static_cast<double>(times.size()))
    warnings.push_back(cover + "; are its times in seconds?");
  if (holds || times.size() < 3) return;

  constexpr data::Nanoseconds long_gap = 100;  // As a multiple of the median gap.
  std::vector<data::Nanoseconds> gaps;
  std::pair<data::Nanoseconds, data::Nanoseconds> longest;
  for (size_t i = 1; i < times.size(); ++i) {
    gaps.push_back(times[i] - times[i - 1]);
    const auto has_line = [&](const std::vector<double>* column) {
      return !std::isnan((*column)[i - 1]) && !std::isnan((*column)[i]);
    };
    if (times[i] > start && times[i - 1] < end && std::ranges::any_of(lines, has_line))
      longest = std::max(longest, {gaps.back(), times[i - 1]});
  }
  const auto usual = gaps.begin() + std::ssize(gaps) / 2;
  std::ranges::nth_element(gaps, usual);
  if (longest.first / long_gap < *usual) return;
  warnings.push_back(
      fmt::format("{} has no sample for {} s after {} s, and a straight line stands in; to drop "
                  "those bins, put a row with NaN there",
                  file.path, data::seconds_of(longest.first), data::seconds_of(longest.second)));
}

std::vector<double> Covariates::resample(size_t column, data::Nanoseconds start,
                                         int64_t bins) const {
  const std::vector<double>& samples = series_[column].samples;
  const std::vector<data::Nanoseconds>& times = *series_[column].times;
  const auto [holds, period] = interpolations_[column];
  std::vector<double> values(bins, NAN);
  data::Nanoseconds centre = start + options_.bin_ns / 2;
  size_t next = std::ranges::upper_bound(times, centre) - times.begin();
  for (int64_t i = 0; i < bins; ++i, centre += options_.bin_ns) {
    while (next < times.size() && times[next] <= centre) ++next;
    if (next == 0) continue;
    const size_t last = next - 1;
    if (holds || times[last] == centre) {
      values[i] = samples[last];
    } else if (next < times.size()) {
      const double share =
          data::seconds_of(centre - times[last]) / data::seconds_of(times[next] - times[last]);
      const double change = samples[next] - samples[last];
      const double turns = period > 0 ? std::round(change / period) : 0;
      values[i] = samples[last] + share * (change - turns * period);
    }
  }
  return values;
}

data::Tensor Covariates::read(data::Nanoseconds start, int64_t rows) const {
  std::vector<double> out(rows * features);
  int64_t place = 0;
  for (size_t column = 0; column < columns.size(); ++column) {
    const data::Basis& basis = columns[column].basis;
    const std::vector<double> values = resample(
        column,
        start - (basis.lags == 0 ? 0 : options_.covariate_delay(basis.lags)) * options_.bin_ns,
        basis.lags + rows);
    for (int64_t k = 0; k < columns[column].features(); ++k, ++place) {
      std::vector<double> feature = basis.lags == 0 ? values : std::vector<double>(rows);
      for (int64_t lag = 1; lag <= basis.lags; ++lag) {
        const double weight = basis.at_lag(lag)[k];
        if (weight == 0) continue;
        const double* past = &values[basis.lags - lag];
        for (int64_t row = 0; row < rows; ++row) feature[row] += weight * past[row];
      }
      for (int64_t row = 0; row < rows; ++row) out[row * features + place] = feature[row];
    }
  }
  return data::Tensor::dense(data::DType::float64, rows, features, Bytes::adopt(std::move(out)));
}

}  // namespace glmfeed::producer
