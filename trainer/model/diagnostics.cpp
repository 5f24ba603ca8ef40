#include "trainer/model/diagnostics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "trainer/query/tally_evaluator.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t max_diagnosed_inputs = 40;
constexpr int32_t max_diagnosed_levels = 1 << 16;
constexpr size_t levels_in_breakdown = 40;
constexpr size_t bins_of_input = 20;
// Rates in one bin count as ties, which costs a Gini or an AUC about 1e-6.
constexpr size_t bins_of_rates = 1000;

// Bin edges at quantiles, or at every distinct value if there are few.
std::vector<double> edges_of(std::vector<double> values, size_t bins) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  std::ranges::sort(values);
  std::vector<double> edges = values;
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  if (edges.size() <= 2 * bins) return edges;
  edges.clear();
  for (size_t i = 1; i < bins; ++i) edges.push_back(values[i * values.size() / bins]);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

// Rows with the same features have one rate, but the division by their exposures rounds it in
// different ways. So rates within rounding of each other count as one, and its edge lies above all
// of them. Otherwise the rounding would rank those rows.
std::vector<double> rate_edges_of(std::vector<double> rates) {
  constexpr double rounding = 1e-12;
  std::erase_if(rates, [](double rate) { return !std::isfinite(rate); });
  std::ranges::sort(rates);
  for (double edge = -HUGE_VAL; double& rate : rates) {
    if (rate > edge) edge = rate + rounding * std::abs(rate);
    rate = edge;
  }
  return edges_of(std::move(rates), bins_of_rates);
}

// The bins that have rows.
std::vector<Bin> read_bins(const double* sums, int64_t count, bool are_levels) {
  std::vector<Bin> bins;
  for (int64_t i = 0; i < count; ++i, sums += bin_sums) {
    if (sums[0] > 0)
      bins.push_back({sums[0], sums[1], sums[2], sums[3], sums[4],
                      are_levels ? static_cast<double>(i) : sums[5] / sums[1]});
  }
  return bins;
}

Bin total_of(const std::vector<Bin>& bins) {
  Bin total;
  for (const Bin& bin : bins) total.add(bin);
  return total;
}

std::vector<Bin> in_groups(const std::vector<Bin>& bins, double groups) {
  const double total = total_of(bins).exposure;
  std::vector<Bin> merged;
  double before = 0;
  for (double last = -1; const Bin& bin : bins) {
    const double group = std::floor(groups * (before + bin.exposure / 2) / total);
    if (std::exchange(last, group) != group) merged.emplace_back();
    merged.back().add(bin);
    before += bin.exposure;
  }
  return merged;
}

// The area under the curve of the actual values' cumulative share against that of `across`.
double area_under(const std::vector<Bin>& bins, double (*across)(const Bin&)) {
  const Bin total = total_of(bins);
  double area = 0;
  for (double before = 0; const Bin& bin : bins) {
    area += across(bin) * (before + bin.actual / 2);
    before += bin.actual;
  }
  return area / (across(total) * total.actual);
}

void keep_largest_levels(std::vector<Bin>& bins, const std::vector<std::string>& labels) {
  std::ranges::stable_sort(bins, std::greater(), &Bin::exposure);
  bins.resize(std::min(bins.size(), levels_in_breakdown));
  std::ranges::sort(bins, {}, &Bin::value);
  for (Bin& bin : bins) bin.label = labels.at(static_cast<size_t>(bin.value));
}

}  // namespace

void Bin::add(const Bin& other) {
  exposure += other.exposure;
  value += (other.value - value) * other.exposure / exposure;
  weight += other.weight;
  actual += other.actual;
  expected += other.expected;
  squares += other.squares;
}

Diagnoser::Diagnoser(Query query, bool diagnoses) : query_(std::move(query)) {
  if (diagnoses) {
    predictor_.emplace(query_);
    rates_.resize(query_.columns.size());
  }
  for (size_t t = 0; const design::TermColumns& place : design::columns_of(query_.design))
    add_axes(t++, place);
}

bool Diagnoser::has_room() const {
  return predictor_ && std::ranges::count(request_.axes, false, &TallyAxis::has_only_weights) <
                           max_diagnosed_inputs;
}

void Diagnoser::add_axes(size_t t, const design::TermColumns& place) {
  const design::Term& term = query_.design.terms()[t];
  const auto add_number = [&](const std::string& name, int64_t column) {
    if (!has_room() || std::ranges::count(inputs_, name, &Input::name) > 0) return;
    request_.axes.push_back({column});
    inputs_.push_back({t, name});
  };
  for (int64_t j = 0;
       term.kind == design::TermKind::numbers && j < std::min(term.size, max_diagnosed_inputs); ++j)
    add_number(term.feature_names.empty() ? fmt::format("{}", j) : term.feature_names[j],
               place.first_number + j);
  for (size_t i = 0; i < term.curves.size(); ++i)
    add_number(term.curve_names[i], place.of_curve(i));
  if (term.levels == 0 || term.is_hashed) return;
  const bool is_diagnosed = has_room() && term.is_category() && term.levels <= max_diagnosed_levels;
  request_.axes.push_back({place.code, place.is_in_codes, term.levels, {}, !is_diagnosed});
  inputs_.push_back({t, term.name});
}

void Diagnoser::add_sample(const data::Batch& batch) {
  for (const data::Block& block : batch.blocks) {
    const RowMeans rows(query_, predictor_.value(), batch.schema, block);
    for (size_t i = 0; i < rows.means.size(); ++i)
      rates_[i % rates_.size()].push_back(rows.means[i] / rows.exposures[i / rates_.size()]);
    const data::Tensor& x = *design::BlockView(batch.schema, block).x;
    const Bytes numbers = inputs_.empty() ? Bytes() : x.float64_values();
    for (size_t axis = 0; axis < inputs_.size(); ++axis) {
      for (int64_t row = 0; row < block.rows && request_.axes[axis].levels == 0; ++row)
        inputs_[axis].sample.push_back(
            numbers.as<double>()[row * x.columns + request_.axes[axis].column]);
    }
  }
}

const Query& Diagnoser::ask(std::vector<double> null_intercepts) {
  predictor_.reset();
  for (size_t axis = 0; axis < inputs_.size(); ++axis)
    request_.axes[axis].edges = edges_of(std::move(inputs_[axis].sample), bins_of_input);
  for (std::vector<double>& rates : rates_)
    request_.rate_edges.push_back(rate_edges_of(std::move(rates)));
  request_.null_intercepts = std::move(null_intercepts);
  query_.tally = std::make_shared<TallyRequest>(request_);
  return query_;
}

std::vector<std::vector<double>> Diagnoser::level_weights(const Sums& sums) const {
  std::vector<std::vector<double>> all(query_.design.terms().size());
  for (size_t axis = 0; axis < inputs_.size(); ++axis) {
    const TallyAxis& own = request_.axes[axis];
    const double* bins = &sums.columns[0].tally[request_.place_of(0, axis)];
    for (int64_t code = 0; code < own.levels; ++code)
      all[inputs_[axis].term].push_back(bins[own.has_only_weights ? code : code * bin_sums]);
  }
  return all;
}

std::vector<Diagnostics> Diagnoser::diagnostics(
    const Sums& sums, const std::function<std::vector<std::string>(size_t)>& labels_of) const {
  std::vector<Diagnostics> all(request_.rate_edges.size());
  for (size_t c = 0; c < all.size(); ++c) {
    const std::vector<Bin> rates =
        read_bins(&sums.columns[c].tally[null_sums], std::ssize(request_.rate_edges[c]) + 1, false);
    all[c].deciles = {"predicted", in_groups(rates, 10)};
    all[c].residuals = {"predicted", in_groups(rates, 50)};
    if (!query_.likelihood.allows_negative())
      all[c].gini = 1 - 2 * area_under(rates, [](const Bin& bin) { return bin.exposure; });
    if (query_.likelihood.has_classes())
      all[c].auc = 1 - area_under(rates, [](const Bin& bin) { return bin.weight - bin.actual; });
  }
  for (size_t axis = 0; axis < inputs_.size(); ++axis) {
    const TallyAxis& own = request_.axes[axis];
    if (own.has_only_weights) continue;
    const std::vector<std::string> labels =
        own.levels > 0 ? labels_of(inputs_[axis].term) : std::vector<std::string>();
    for (size_t c = 0; c < all.size(); ++c) {
      Breakdown& input = all[c].inputs.emplace_back(Breakdown{inputs_[axis].name});
      input.bins =
          read_bins(&sums.columns[c].tally[request_.place_of(c, axis)], own.bins(), own.levels > 0);
      if (own.levels == 0) continue;
      input.levels = std::ssize(input.bins);
      keep_largest_levels(input.bins, labels);
    }
  }
  return all;
}

}  // namespace glmfeed::trainer
