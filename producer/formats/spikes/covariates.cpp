#include "producer/formats/spikes/covariates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "producer/formats/table/row_table.hpp"

namespace glmfeed::producer {

Covariates::Covariates(const data::SpikeOptions& options, const data::Dataset& dataset,
                       const Root& root)
    : bin_(options.bin_ns), resampling_(options.resampling) {
  const auto table =
      open_row_table(root, options.covariates, {.decimal = dataset.csv.decimal},
                     {{"time", "times", "timestamp", "timestamps", "t"}}, "", dataset.na_values);
  const ColumnNames& header = table->header();
  file = {options.covariates, table->bytes()};
  const int64_t time = table->column(0);
  const std::vector<std::string>& chosen = dataset.features;
  std::vector<int64_t> positions = chosen.empty() ? header.data_columns() : header.find(chosen);
  if (chosen.empty()) std::erase(positions, time);
  if (positions.empty()) throw input_error("{}: there is no column beside the time", file.path);
  for (const int64_t position : positions) columns.push_back({header.names()[position], {}});
  choose_bases(options.covariate_bases);
  for (const data::Covariate& column : columns) {
    features += column.features();
    lags = std::max(lags, column.basis.lags);
  }

  std::vector<data::Nanoseconds> times;
  std::vector<double> values;
  while (table->next()) {
    const double seconds = table->number(time);
    if (!(std::abs(seconds) <= data::max_seconds)) {
      throw input_error("{}: {} is no time in seconds", table->where(time),
                        in_quotes(table->text(time)));
    }
    times.push_back(data::nanoseconds_of(seconds));
    for (const int64_t position : positions) values.push_back(table->number(position));
  }
  if (times.empty()) throw input_error("{}: there are no rows", file.path);

  std::vector<size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t row) { return times[row]; });
  samples_.resize(positions.size());
  for (const size_t row : order) {
    if (!times_.empty() && times_.back() == times[row]) {
      throw input_error("{}: two rows have the time {}", file.path, data::seconds_of(times[row]));
    }
    times_.push_back(times[row]);
    for (size_t j = 0; j < samples_.size(); ++j) {
      samples_[j].push_back(values[row * samples_.size() + j]);
    }
  }
}

// A basis given for one column overrides a basis given for all.
void Covariates::choose_bases(const std::vector<data::Covariate>& bases) {
  for (const bool named : {false, true}) {
    for (const data::Covariate& request : bases) {
      if (request.name.empty() == named) continue;
      request.basis.check();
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
}

void Covariates::check_coverage(data::Nanoseconds start, data::Nanoseconds end,
                                std::vector<std::string>& warnings) const {
  const bool holds = resampling_ == data::Resampling::hold;
  const data::Nanoseconds last = holds ? std::max(end, times_.back()) : times_.back();
  const std::string cover =
      fmt::format("{} covers {} to {} s, but the bins lie from {} to {} s", file.path,
                  data::seconds_of(times_.front()), data::seconds_of(times_.back()),
                  data::seconds_of(start), data::seconds_of(end));
  if (times_.front() >= end || last <= start)
    throw input_error("{}; is it on another clock?", cover);
  if (times_.front() > start + bin_ / 2 || last < end - bin_ / 2) warnings.push_back(cover);
  if (holds || times_.size() < 3) return;

  constexpr data::Nanoseconds long_gap = 100;  // As a multiple of the median gap.
  std::vector<data::Nanoseconds> gaps;
  std::pair<data::Nanoseconds, data::Nanoseconds> longest;
  for (size_t i = 1; i < times_.size(); ++i) {
    gaps.push_back(times_[i] - times_[i - 1]);
    const auto has_line = [&](const std::vector<double>& column) {
      return !std::isnan(column[i - 1]) && !std::isnan(column[i]);
    };
    if (times_[i] > start && times_[i - 1] < end && std::ranges::any_of(samples_, has_line))
      longest = std::max(longest, {gaps.back(), times_[i - 1]});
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
  const std::vector<double>& samples = samples_[column];
  std::vector<double> values(bins, NAN);
  data::Nanoseconds centre = start + bin_ / 2;
  size_t next = std::ranges::upper_bound(times_, centre) - times_.begin();
  for (int64_t i = 0; i < bins; ++i, centre += bin_) {
    while (next < times_.size() && times_[next] <= centre) ++next;
    if (next == 0) continue;
    const size_t last = next - 1;
    if (resampling_ == data::Resampling::hold || times_[last] == centre) {
      values[i] = samples[last];
    } else if (next < times_.size()) {
      const double share =
          data::seconds_of(centre - times_[last]) / data::seconds_of(times_[next] - times_[last]);
      values[i] = samples[last] + share * (samples[next] - samples[last]);
    }
  }
  return values;
}

data::Tensor Covariates::read(data::Nanoseconds start, int64_t rows) const {
  std::vector<double> out(rows * features);
  int64_t place = 0;
  for (size_t column = 0; column < columns.size(); ++column) {
    const data::Basis& basis = columns[column].basis;
    const std::vector<double> values =
        resample(column, start - basis.lags * bin_, basis.lags + rows);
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
