#include "design/block_view.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"

namespace glmfeed::design {
namespace {

const data::Tensor* tensor_named(std::string_view name, const data::Schema& schema,
                                 const data::Block& block) {
  const int position = data::find_tensor(schema, name);
  return position < 0 ? nullptr : &block.tensors.at(position);
}

// Writes the `width` values of a product, and moves past its numbers. `scratch` has as much room.
void multiply_out(const Term& term, const double*& numbers, double* values, double* scratch) {
  values[0] = term.has_multiplier ? *numbers++ : 1;
  for (int64_t count = 1; const Curve& curve : term.curves) {
    curve.evaluate(*numbers++, {scratch, static_cast<size_t>(curve.size())});
    for (int64_t k = curve.size() - 1; k >= 0; --k) {
      for (int64_t i = 0; i < count; ++i) values[k * count + i] = values[i] * scratch[k];
    }
    count *= curve.size();
  }
}

// Calls `put(feature, value)` for one row of a table. `room` is for two of the widest term.
template <class Put>
void for_each_value(std::span<const Term> terms, bool is_sparse, const double* numbers,
                    const int32_t* codes, double* room, const Put& put) {
  for (const Term& term : terms) {
    if (term.kind == TermKind::numbers) {
      put(term.first, *numbers++);
      continue;
    }
    room[0] = 1;
    if (term.kind == TermKind::product) multiply_out(term, numbers, room, room + term.width);
    const int32_t code = term.levels > 0 ? *codes++ : 0;
    if (code >= std::max(1, term.levels))
      throw run_error("a producer sent a code that is no level");
    if (code < 0 || std::isnan(room[0])) {
      const int64_t count = is_sparse ? std::min<int64_t>(term.size, 1) : term.size;
      for (int64_t j = 0; j < count; ++j) put(term.first + j, NAN);
    } else if (const int32_t cell = code - term.baseline(); cell >= 0) {
      for (int64_t j = 0; j < term.width; ++j) put(term.first + cell * term.width + j, room[j]);
    }
  }
}

data::Tensor expand(const Design& design, const data::Tensor& numbers, const data::Tensor* codes) {
  const Bytes converted = numbers.float64_values();
  const int64_t rows = numbers.rows;
  const int64_t features = design.features;
  const std::span<const Term> terms = design.terms();
  const bool is_sparse = design.layout == data::Layout::csr;
  std::vector<double> room(2 * std::ranges::max_element(terms, {}, &Term::width)->width);
  const auto visit = [&](int64_t row, const auto& put) {
    for_each_value(
        terms, is_sparse, converted.as<double>().data() + row * numbers.columns,
        codes == nullptr ? nullptr : codes->values.as<int32_t>().data() + row * codes->columns,
        room.data(), put);
  };
  constexpr int64_t word = sizeof(double);
  if (!is_sparse) {
    const Buffer values(rows * features * word);
    for (int64_t row = 0; row < rows; ++row) {
      double* out = values.data<double>() + row * features;
      std::fill_n(out, features, 0.0);
      visit(row, [&](int64_t feature, double value) { out[feature] = value; });
    }
    return data::Tensor::dense(data::DType::float64, rows, features, values.share());
  }
  const int64_t most = rows * static_cast<int64_t>(design.values_per_row);
  const Buffer values(most * word);
  const Buffer indices(most * word / 2);
  const Buffer offsets((rows + 1) * word);
  int64_t count = offsets.data<int64_t>()[0] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    visit(row, [&](int64_t feature, double value) {
      indices.data<int32_t>()[count] = static_cast<int32_t>(feature);
      values.data<double>()[count++] = value;
    });
    offsets.data<int64_t>()[row + 1] = count;
  }
  return data::Tensor::csr(data::DType::float64, features, values.share().slice(0, count * word),
                           indices.share().slice(0, count * word / 2), offsets.share());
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
  const UsedColumns* used = design.used_columns();
  expanded_ = std::make_shared<data::Tensor>(used != nullptr ? used->renumbered(*x)
                                                             : expand(design, *x, codes));
  x = expanded_.get();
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
