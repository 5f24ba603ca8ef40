#include "design/block_view.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "design/row_expansion.hpp"

namespace glmfeed::design {
namespace {

const data::Tensor* tensor_named(std::string_view name, const data::Schema& schema,
                                 const data::Block& block) {
  const int position = data::find_tensor(schema, name);
  return position < 0 ? nullptr : &block.tensors.at(position);
}

}  // namespace

BlockView::BlockView(const data::Schema& schema, const data::Block& block, const Design& design)
    : rows(block.rows),
      x(tensor_named(data::features_name, schema, block)),
      y(tensor_named(data::targets_name, schema, block)),
      covariates(tensor_named(data::covariates_name, schema, block)),
      codes(tensor_named(data::codes_name, schema, block)),
      weights(tensor_named(data::weights_name, schema, block)),
      offsets(tensor_named(data::offsets_name, schema, block)),
      exposures(tensor_named(data::exposures_name, schema, block)),
      history_(design.history()) {
  if (!design.rewrites_rows()) return;
  const data::Tensor*& own = history_ != nullptr ? covariates : x;
  const auto expand = design.layout == data::Layout::csr ? expand_sparse : expand_dense;
  const UsedColumns* used = design.used_columns();
  expanded_ = std::make_shared<data::Tensor>(
      used != nullptr ? used->renumbered(*x) : expand(design.row_terms(), *own, codes));
  own = expanded_.get();
}

void BlockView::read_features(int64_t row, std::span<double> out) const {
  if (history_ == nullptr) return x->read_row(row, out);
  std::fill_n(out.begin(), history_->size, 0.0);
  history_->basis.convolve(*x, row, out);
  if (covariates != nullptr) covariates->read_row(row, out.subspan(history_->size));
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

data::Batch expanded(data::Batch batch, const Design& design) {
  if (!design.rewrites_rows()) return batch;
  if (const Term* history = design.history()) {
    const int c = data::find_tensor(batch.schema, data::covariates_name);
    for (data::Block& block : batch.blocks)
      block.tensors[c] = *BlockView(batch.schema, block, design).covariates;
    batch.schema[c].row_shape = {design.features - history->size};
    return batch;
  }
  const int x = data::find_tensor(batch.schema, data::features_name);
  const int codes = data::find_tensor(batch.schema, data::codes_name);
  for (data::Block& block : batch.blocks) {
    block.tensors[x] = *BlockView(batch.schema, block, design).x;
    if (codes >= 0) block.tensors.erase(block.tensors.begin() + codes);
  }
  batch.schema[x] = {
      std::string(data::features_name), data::DType::float64, design.layout, {design.features}};
  if (codes >= 0) batch.schema.erase(batch.schema.begin() + codes);
  return batch;
}

}  // namespace glmfeed::design
