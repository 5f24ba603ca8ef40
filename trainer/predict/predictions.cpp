#include "trainer/predict/predictions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/npy_header.hpp"
#include "trainer/model/csv_text.hpp"

namespace glmfeed::trainer {
namespace {

Query predictor_query(const Model& model, const design::Design& design) {
  Query query{
      model.spec.likelihood, Rows::all, std::vector<double>(model.coef[0].size()), {}, design};
  for (size_t k = 0; k < model.coef.size(); ++k) {
    std::vector<double>& coefficients = query.columns.emplace_back().coefficients = model.coef[k];
    coefficients.insert(coefficients.begin(), model.intercept[k]);
  }
  return query;
}

}  // namespace

PredictionWriter::PredictionWriter(const Model& model, const design::Design& design,
                                   const data::Manifest& manifest, const PredictOptions& options)
    : model_(model),
      design_(design),
      manifest_(manifest),
      options_(options),
      predictor_(predictor_query(model, design)),
      means_(model.coef.size()) {
  const int64_t outputs = std::ssize(model.coef);
  if (options.out == nullptr) {
    options.means->reserve(manifest.rows() * outputs);
    return;
  }
  if (options.format == TableFormat::npy) {
    std::vector<int64_t> shape{manifest.rows()};
    if (outputs > 1 || model.spikes) shape.push_back(outputs);
    options.out->write(data::format_npy_header(data::DType::float64, shape));
    return;
  }
  std::string header = model.spikes ? "time," : "";
  for (int64_t k = 0; k < outputs; ++k) {
    header += !model.outputs.empty() ? csv_text(model.outputs[k])
              : outputs == 1         ? "mean"
                                     : fmt::format("mean_{}", k);
    header += k + 1 < outputs ? ',' : '\n';
  }
  options.out->write(header);
}

void PredictionWriter::predict(const design::BlockView& block, int64_t row, double offset) {
  predictor_.predict(block, row, means_);
  const Likelihood likelihood = model_.spec.likelihood;
  const bool has_classes = model_.is_multinomial();
  if (has_classes) offset = -std::ranges::max(means_);  // So that no class overflows.
  for (double& mean : means_) mean = mean_at(likelihood.link, mean + offset);
  const double factor =
      has_classes ? 1 / std::reduce(means_.begin(), means_.end()) : options_.scale;
  for (double& mean : means_) {
    mean *= factor;
    const bool is_out = std::isinf(mean) || (mean < 0 && !likelihood.allows_negative()) ||
                        (mean > 1 && likelihood.family == Family::binomial);
    means_out_of_range += is_out ? 1 : 0;
  }
  rows_left_empty +=
      std::ranges::any_of(means_, [](double mean) { return std::isnan(mean); }) ? 1 : 0;
}

void PredictionWriter::append_line() {
  const auto text = std::back_inserter(pending_);
  if (manifest_.is_recording()) {
    while (stretch_row_ == manifest_.stretches.at(stretch_).rows) {
      ++stretch_;
      stretch_row_ = 0;
    }
    const data::Nanoseconds start =
        manifest_.stretches[stretch_].start_ns + stretch_row_++ * manifest_.bin_ns;
    fmt::format_to(text, "{},", data::seconds_of(start + manifest_.bin_ns / 2));
  } else if (means_.size() == 1 && std::isnan(means_[0])) {
    pending_ += "\"\"";  // Readers would skip an empty line.
  }
  for (const double mean : means_) {
    if (!std::isnan(mean)) fmt::format_to(text, "{}", mean);
    pending_ += ',';
  }
  pending_.back() = '\n';
}

void PredictionWriter::write(const data::Batch& batch, RunObserver& observer) {
  if (batch.dropped > 0) throw run_error("a producer dropped rows that it was told to keep");
  for (const data::Block& block : batch.blocks) {
    const design::BlockView view(batch.schema, block, design_);
    const Bytes offsets = view.row_offsets();
    for (int64_t row = 0; row < block.rows; ++row) {
      predict(view, row, offsets.size() > 0 ? offsets.as<double>()[row] : 0);
      if (options_.out == nullptr) {
        options_.means->insert(options_.means->end(), means_.begin(), means_.end());
      } else if (options_.format == TableFormat::csv) {
        append_line();
      } else {
        pending_.append(reinterpret_cast<const char*>(means_.data()),
                        std::span(means_).size_bytes());
      }
      if (std::ssize(pending_) < data::block_bytes && row + 1 < block.rows) continue;
      if (options_.out != nullptr) options_.out->write(pending_);
      pending_.clear();
      observer.poll();
    }
  }
}

}  // namespace glmfeed::trainer
