#include "trainer/predict/predictions.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "trainer/model/estimates.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t values_in_part = 1 << 16;

}  // namespace

void check_intervals(const Model& model) {
  const auto refuse = [](bool is_wrong, std::string_view fault) {
    if (is_wrong) throw input_error("[[interval]]: {}", fault);
  };
  refuse(model.is_multinomial(), "a multinomial model gives none");
  refuse(!model.effects.empty(),
         "absorbed effects have no errors; for intervals, fit them as C(...)");
  refuse(model.std_errors.empty(), "the model has no errors; fit it with [[std_errors]]");
  refuse(
      !model.has_whole_covariance(),
      "the model lacks its whole covariance, which a fit keeps for up to about 2,000 coefficients");
}

PredictionWriter::PredictionWriter(const Model& model, const design::Design& design,
                                   const data::Manifest& manifest,
                                   const std::vector<std::string>& kept,
                                   const PredictOptions& options, Evaluator& evaluator)
    : model_(model),
      design_(design),
      manifest_(manifest),
      options_(options),
      predictor_(evaluator.make_predictor(model.query(design, SumsWanted::gradient))) {
  for (const std::string& name : kept) part_.texts.push_back({.name = name, .is_verbatim = true});
  if (options.has_times) part_.numbers.push_back({"time"});
  for (size_t k = 0; k < model.coef.size(); ++k) {
    std::string name = !model.outputs.empty()   ? model.outputs[k]
                       : model.coef.size() == 1 ? "mean"
                                                : fmt::format("mean_{}", k);
    while (std::ranges::count(kept, folded(name), folded) > 0) name += "_predicted";
    part_.numbers.push_back({name});
    if (!options.has_intervals) continue;
    part_.numbers.insert(part_.numbers.end(), {{name + "_lower"}, {name + "_upper"}});
    critical_values_.push_back(critical_value(model.test_dof(k)));
  }
}

double PredictionWriter::next_time() {
  while (stretch_row_ == manifest_.stretches.at(stretch_).rows) {
    ++stretch_;
    stretch_row_ = 0;
  }
  return data::seconds_of(manifest_.stretches[stretch_].start_ns +
                          stretch_row_++ * manifest_.bin_ns + manifest_.bin_ns / 2);
}

// An interval is that of the predictor, taken through the link.
void PredictionWriter::add_row(std::span<double> predictors, double offset,
                               std::span<const double> features) {
  const Likelihood likelihood = model_.spec.likelihood;
  if (options_.has_times) part_.numbers[0].values.push_back(next_time());
  const auto columns = std::span(part_.numbers).subspan(options_.has_times ? 1 : 0);
  for (size_t k = 0; k < critical_values_.size(); ++k) {
    const double margin =
        critical_values_[k] * std::sqrt(model_.covariance.variance_of(k, 0, features));
    const double first = options_.scale * mean_at(likelihood.link, predictors[k] + offset - margin);
    const double second =
        options_.scale * mean_at(likelihood.link, predictors[k] + offset + margin);
    const bool is_unbounded = likelihood.link == Link::inverse && first * second < 0;
    columns[3 * k + 1].values.push_back(is_unbounded ? second : std::min(first, second));
    columns[3 * k + 2].values.push_back(is_unbounded ? HUGE_VAL : std::max(first, second));
  }
  to_means(likelihood, offset, predictors);
  for (size_t k = 0; k < predictors.size(); ++k) {
    const double mean = columns[options_.has_intervals ? 3 * k : k].values.emplace_back(
        options_.scale * predictors[k]);
    const bool is_out = std::isinf(mean) || (mean < 0 && !likelihood.allows_negative()) ||
                        (mean > 1 && likelihood.family == Family::binomial);
    means_out_of_range += is_out ? 1 : 0;
  }
  rows_left_empty +=
      std::ranges::any_of(predictors, [](double mean) { return std::isnan(mean); }) ? 1 : 0;
}

void PredictionWriter::write_block(const data::Batch& batch, const data::Block& block,
                                   int64_t first_in_batch, RunObserver& observer) {
  predictor_->open(batch.schema, block);
  const design::BlockView view(batch.schema, block);
  const design::BlockView expanded =
      options_.has_intervals ? design::BlockView(batch.schema, block, design_) : view;
  const Bytes offsets = view.row_offsets();
  const int64_t outputs = std::ssize(model_.coef);
  std::vector<double> features(
      options_.has_intervals ? 1 + std::max(design_.features, std::ssize(model_.coef[0])) : 0, 0.0);
  const int64_t most_rows = 1 + values_in_part / (outputs * (1 + std::ssize(features)));
  for (int64_t first = 0; first < block.rows; first += most_rows) {
    const int64_t rows = std::min(most_rows, block.rows - first);
    std::vector<double> predictors(rows * outputs);
    predictor_->predict(first, predictors);
    for (int64_t row = first; row < first + rows; ++row) {
      if (options_.has_intervals) {
        features[0] = 1;
        expanded.read_features(row, std::span(features).subspan(1, design_.features));
      }
      add_row(std::span(predictors).subspan((row - first) * outputs, outputs),
              offsets.size() > 0 ? offsets.as<double>()[row] : 0,
              std::span(features).first(std::min(features.size(), model_.coef[0].size() + 1)));
    }
    for (size_t i = 0; i < batch.kept.size(); ++i) {
      const data::TextColumn& all = batch.kept[i];
      const auto cells = all.cells.begin() + first_in_batch + first;
      part_.texts[i] = {
          all.name, {cells, cells + rows}, all.type, all.is_utc, /*is_verbatim=*/true};
    }
    options_.sink->write(part_);
    for (data::TextColumn& column : part_.texts) column.cells.clear();
    for (data::NumberColumn& column : part_.numbers) column.values.clear();
    observer.poll();
  }
}

void PredictionWriter::write(const data::Batch& batch, RunObserver& observer) {
  if (batch.dropped > 0) throw run_error("a producer dropped rows that it was told to keep");
  const auto is_whole = [&](const data::TextColumn& column) {
    return std::ssize(column.cells) == batch.rows();
  };
  if (batch.kept.size() != part_.texts.size() || !std::ranges::all_of(batch.kept, is_whole))
    throw run_error("a producer cannot apply [[keep]]; upgrade it");
  for (int64_t first = 0; const data::Block& block : batch.blocks) {
    write_block(batch, block, first, observer);
    first += block.rows;
  }
}

void PredictionWriter::finish() {
  options_.sink->write(part_);  // Data without rows still gets its header.
  options_.sink->finish();
}

}  // namespace glmfeed::trainer
