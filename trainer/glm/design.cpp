#include "trainer/glm/design.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace glmfeed {
namespace {

const Tensor* tensor_named(std::string_view name, const Schema& schema, const Block& block) {
  const int position = find_tensor(schema, name);
  return position < 0 ? nullptr : &block.tensors.at(position);
}

}  // namespace

Design::Design(const Manifest& manifest) {
  const int position = find_tensor(manifest.schema, features_name);
  if (position < 0) return;
  const TensorType& x = manifest.schema[position];
  layout = x.layout;
  const double stored = static_cast<double>(manifest.sparse_values) /
                        static_cast<double>(std::max<int64_t>(1, manifest.rows()));
  if (!manifest.is_recording()) {
    features = x.columns();
    names = manifest.feature_names;
    values_per_row = layout == Layout::dense ? static_cast<double>(features) : stored;
    return;
  }

  history = std::make_shared<History>(History{manifest.basis, x.columns()});
  const auto add_group = [&](const std::string& name, int64_t functions) {
    groups.push_back(std::ssize(names));
    if (functions == 0) names.push_back(name);
    for (int64_t k = 0; k < functions; ++k) names.push_back(fmt::format("{}[{}]", name, k));
  };
  for (const std::string& id : manifest.feature_names) add_group(id, manifest.basis.functions);
  for (const Covariate& column : manifest.covariates)
    add_group(column.name, column.basis.functions);
  groups.push_back(features = std::ssize(names));
  // About half of the events are those of targets.
  const auto per_event = static_cast<double>(std::ssize(manifest.basis.values) -
                                             std::ranges::count(manifest.basis.values, 0.0));
  values_per_row = std::min(stored / 2 * per_event, static_cast<double>(history->features())) +
                   static_cast<double>(features - history->features());
}

BlockView::BlockView(const Schema& schema, const Block& block)
    : rows(block.rows),
      x(tensor_named(features_name, schema, block)),
      y(tensor_named(targets_name, schema, block)),
      covariates(tensor_named(covariates_name, schema, block)) {}

void BlockView::read_features(int64_t row, const History* history, std::span<double> out) const {
  if (history == nullptr) return x->read_row(row, out);
  const Basis& basis = history->basis;
  std::fill_n(out.begin(), history->features(), 0.0);
  for (int64_t e = x->row_start(row - basis.lags), end = x->row_start(row); e < end; ++e) {
    const double* functions = basis.at_lag(row - x->offsets.as<int64_t>()[e]);
    double* features = &out[x->indices.as<int32_t>()[e] * basis.functions];
    for (int64_t k = 0; k < basis.functions; ++k) {
      features[k] += x->values.as<int32_t>()[e] * functions[k];
    }
  }
  if (covariates != nullptr) covariates->read_row(row, out.subspan(history->features()));
}

}  // namespace glmfeed
