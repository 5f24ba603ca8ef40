#include "trainer/predict/predictions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/npy_header.hpp"
#include "trainer/model/csv_text.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

PredictionWriter::PredictionWriter(const Model& model, const design::Design& design,
                                   const data::Manifest& manifest, AtomicFile* out,
                                   TableFormat format, double scale, std::vector<double>* kept)
    : model_(model),
      design_(design),
      manifest_(manifest),
      out_(out),
      kept_(kept),
      format_(format),
      scale_(scale),
      features_(design.layout == data::Layout::csr ? 0 : design.features) {
  const int64_t outputs = std::ssize(model.coef);
  for (size_t j = 0; design.layout != data::Layout::dense && j < model.coef[0].size(); ++j) {
    for (const std::vector<double>& row : model.coef) coef_.push_back(row[j]);
  }
  if (out == nullptr) {
    kept->reserve(manifest.rows() * outputs);
    return;
  }
  if (format == TableFormat::npy) {
    std::vector<int64_t> shape{manifest.rows()};
    if (outputs > 1 || model.spikes) shape.push_back(outputs);
    out->write(data::format_npy_header(data::DType::float64, shape));
    return;
  }
  std::string header = model.spikes ? "time," : "";
  for (int64_t k = 0; k < outputs; ++k) {
    header += !model.outputs.empty() ? csv_text(model.outputs[k])
              : outputs == 1         ? "mean"
                                     : fmt::format("mean_{}", k);
    header += k + 1 < outputs ? ',' : '\n';
  }
  out->write(header);
}

void PredictionWriter::add_products(const design::BlockView& block, int64_t row) {
  const size_t outputs = means_.size();
  const data::Tensor& x = *block.x;
  if (design_.layout == data::Layout::dense) {
    x.read_row(row, features_);
    for (size_t k = 0; k < outputs; ++k) means_[k] += dot(features_, model_.coef[k]);
    return;
  }
  const auto add = [&](size_t feature, double value) {
    // Sparse rows may have columns that the fit never saw, which count for nothing.
    if (value == 0 || feature * outputs >= coef_.size()) return;
    for (size_t k = 0; k < outputs; ++k) means_[k] += value * coef_[feature * outputs + k];
  };
  if (x.layout == data::Layout::csr) {
    for (int64_t i = x.row_start(row); i < x.row_start(row + 1); ++i) {
      double value = 0;
      data::to_float64(x.dtype, x.values.data() + i * data::size_of(x.dtype), {&value, 1});
      add(x.indices.as<int32_t>()[i], value);
    }
  } else {
    block.read_features(row, design_.history.get(), features_);
    for (size_t j = 0; j < features_.size(); ++j) add(j, features_[j]);
  }
}

void PredictionWriter::predict(const design::BlockView& block, int64_t row, double offset) {
  means_ = model_.intercept;
  add_products(block, row);
  const bool has_classes = model_.is_multinomial();
  if (has_classes) offset = -std::ranges::max(means_);  // So that no class overflows.
  for (double& mean : means_) mean = mean_at(model_.spec.likelihood.link, mean + offset);
  const double factor = has_classes ? 1 / std::reduce(means_.begin(), means_.end()) : scale_;
  const Likelihood likelihood = model_.spec.likelihood;
  for (double& mean : means_) {
    mean *= factor;
    const bool is_out = std::isinf(mean) || (mean < 0 && likelihood.power() != 0) ||
                        (mean > 1 && likelihood.family == Family::binomial);
    out_of_range_ += is_out ? 1 : 0;
  }
  left_empty_ += std::ranges::any_of(means_, [](double mean) { return std::isnan(mean); }) ? 1 : 0;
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
    const design::BlockView view(batch.schema, block, design_.encoding.get());
    const Bytes offsets = view.row_offsets();
    for (int64_t row = 0; row < block.rows; ++row) {
      predict(view, row, offsets.size() > 0 ? offsets.as<double>()[row] : 0);
      if (out_ == nullptr) {
        kept_->insert(kept_->end(), means_.begin(), means_.end());
      } else if (format_ == TableFormat::csv) {
        append_line();
      } else {
        pending_.append(reinterpret_cast<const char*>(means_.data()),
                        std::span(means_).size_bytes());
      }
      if (std::ssize(pending_) < data::block_bytes && row + 1 < block.rows) continue;
      if (out_ != nullptr) out_->write(pending_);
      pending_.clear();
      observer.poll();
    }
  }
}

}  // namespace glmfeed::trainer
