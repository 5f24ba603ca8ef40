#include "producer/formats/spikes/as_arrays.hpp"

#include <algorithm>

namespace glmfeed::producer {
namespace {

void write_counts(const data::Tensor& events, std::byte* out) {
  for (int64_t e = events.row_start(0); e < events.value_count(); ++e) {
    const int64_t at =
        events.offsets.as<int64_t>()[e] * events.columns + events.indices.as<int32_t>()[e];
    reinterpret_cast<int32_t*>(out)[at] = events.values.as<int32_t>()[e];
  }
}

void write_design(const data::Block& block, const data::Basis& basis, int64_t width,
                  std::byte* out) {
  const int64_t own = block.tensors[0].columns * basis.functions;
  for (int64_t row = 0; row < block.rows; ++row) {
    const std::span features(reinterpret_cast<double*>(out) + row * width, width);
    basis.convolve(block.tensors[0], row, features);
    if (width > own) block.tensors[2].read_row(row, features.subspan(own));
  }
}

}  // namespace

data::Manifest manifest_as_arrays(const data::Manifest& recording, const data::Dataset& dataset) {
  data::Manifest manifest = recording;
  data::Schema& schema = manifest.schema;
  for (data::TensorType& type : schema) type.layout = data::Layout::dense;
  if (recording.basis.lags > 0) {
    manifest.feature_names.clear();
    for (const std::vector<std::string>& names : recording.design_names()) {
      manifest.feature_names.insert(manifest.feature_names.end(), names.begin(), names.end());
    }
    schema[0].dtype = data::DType::float64;
    schema[0].row_shape = {std::ssize(manifest.feature_names)};
    schema.resize(2);
  }
  schema.push_back({std::string(data::times_name), data::DType::float64, data::Layout::dense, {}});
  manifest.basis = {};
  manifest.covariates.clear();
  manifest.stretches.clear();
  manifest.sparse_values = 0;
  manifest.batch_rows = manifest.dense_batch_rows(dataset);
  return manifest;
}

data::Block block_as_arrays(const data::Manifest& recording, int64_t first_row,
                            const data::Batch& batch) {
  const data::Schema& schema = batch.schema;
  data::Block dense{batch.rows(), {}};
  std::vector<std::byte*> out;
  for (const data::TensorType& type : schema) {
    const Buffer buffer(dense.rows * type.dense_row_bytes());
    std::fill_n(out.emplace_back(buffer.data()), buffer.size(), std::byte{});
    dense.tensors.push_back(
        data::Tensor::dense(type.dtype, dense.rows, type.columns(), buffer.share()));
  }
  for (const data::Block& block : batch.blocks) {
    if (recording.basis.lags > 0) {
      write_design(block, recording.basis, schema[0].columns(), out[0]);
    } else {
      write_counts(block.tensors[0], out[0]);
      if (block.tensors.size() > 2)
        std::ranges::copy(block.tensors[2].values.as<std::byte>(), out[2]);
    }
    write_counts(block.tensors[1], out[1]);
    const data::Nanoseconds centre = recording.row_time(first_row) + recording.bin_ns / 2;
    for (int64_t row = 0; row < block.rows; ++row) {
      reinterpret_cast<double*>(out.back())[row] =
          data::seconds_of(centre + row * recording.bin_ns);
    }
    first_row += block.rows;
    for (size_t t = 0; t < schema.size(); ++t) out[t] += block.rows * schema[t].dense_row_bytes();
  }
  return dense;
}

}  // namespace glmfeed::producer
