#include "design/design.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glmfeed::design {
namespace {

const data::Tensor* tensor_named(std::string_view name, const data::Schema& schema,
                                 const data::Block& block) {
  const int position = data::find_tensor(schema, name);
  return position < 0 ? nullptr : &block.tensors.at(position);
}

}  // namespace

Design::Design(const data::Manifest& manifest) {
  const int position = data::find_tensor(manifest.schema, data::features_name);
  if (position < 0) return;
  const data::TensorType& x = manifest.schema[position];
  layout = x.layout;
  const double stored = static_cast<double>(manifest.sparse_values) /
                        static_cast<double>(std::max<int64_t>(1, manifest.rows()));
  if (data::find_tensor(manifest.schema, data::codes_name) >= 0) {
    encoding = std::make_shared<Encoding>(manifest.inputs, manifest.keep_all_levels);
    layout = encoding->layout();
    names = encoding->names();
    groups = encoding->groups();
    features = std::ssize(names);
    values_per_row =
        static_cast<double>(layout == data::Layout::dense ? features : encoding->inputs());
    return;
  }
  if (!manifest.is_recording()) {
    features = x.columns();
    names = manifest.feature_names;
    values_per_row = layout == data::Layout::dense ? static_cast<double>(features) : stored;
    return;
  }

  history = std::make_shared<History>(History{manifest.basis, x.columns()});
  for (const std::vector<std::string>& group : manifest.design_names()) {
    groups.push_back(std::ssize(names));
    names.insert(names.end(), group.begin(), group.end());
  }
  groups.push_back(features = std::ssize(names));
  // About half of the events are those of targets.
  const auto per_event = static_cast<double>(std::ssize(manifest.basis.values) -
                                             std::ranges::count(manifest.basis.values, 0.0));
  values_per_row = std::min(stored / 2 * per_event, static_cast<double>(history->features())) +
                   static_cast<double>(features - history->features());
}

BlockView::BlockView(const data::Schema& schema, const data::Block& block, const Encoding* encoding)
    : rows(block.rows),
      x(tensor_named(data::features_name, schema, block)),
      y(tensor_named(data::targets_name, schema, block)),
      covariates(tensor_named(data::covariates_name, schema, block)),
      codes(tensor_named(data::codes_name, schema, block)),
      weights(tensor_named(data::weights_name, schema, block)),
      offsets(tensor_named(data::offsets_name, schema, block)),
      exposures(tensor_named(data::exposures_name, schema, block)) {
  if (encoding == nullptr) return;
  expanded_ = std::make_shared<data::Tensor>(encoding->expand(*x, *codes));
  x = expanded_.get();
}

Bytes BlockView::row_weights() const {
  return weights == nullptr ? Bytes() : weights->float64_values();
}

Bytes BlockView::row_offsets() const {
  Bytes given = offsets == nullptr ? Bytes() : offsets->float64_values();
  if (exposures == nullptr) return given;
  std::vector<double> sums(rows);
  data::to_float64(exposures->dtype, exposures->values.data(), sums);
  for (int64_t row = 0; row < rows; ++row) {
    sums[row] = std::log(sums[row]) + (offsets == nullptr ? 0 : given.as<double>()[row]);
  }
  return Bytes::adopt(std::move(sums));
}

double BlockView::total_weight() const {
  if (weights == nullptr) return static_cast<double>(rows);
  const Bytes values = row_weights();
  return std::reduce(values.as<double>().begin(), values.as<double>().end());
}

data::Batch expanded(data::Batch batch, const Encoding& encoding) {
  const int x = data::find_tensor(batch.schema, data::features_name);
  const int codes = data::find_tensor(batch.schema, data::codes_name);
  for (data::Block& block : batch.blocks) {
    block.tensors[x] = encoding.expand(block.tensors[x], block.tensors[codes]);
    block.tensors.erase(block.tensors.begin() + codes);
  }
  batch.schema[x] = {std::string(data::features_name),
                     data::DType::float64,
                     encoding.layout(),
                     {std::ssize(encoding.names())}};
  batch.schema.erase(batch.schema.begin() + codes);
  return batch;
}

void BlockView::read_features(int64_t row, const History* history, std::span<double> out) const {
  if (history == nullptr) return x->read_row(row, out);
  std::fill_n(out.begin(), history->features(), 0.0);
  history->basis.convolve(*x, row, out);
  if (covariates != nullptr) covariates->read_row(row, out.subspan(history->features()));
}

}  // namespace glmfeed::design
