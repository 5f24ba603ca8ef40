// Reads `mask`: which sources each target unit may be coupled to.
#include "api/training.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "design/design.hpp"
#include "producer/formats/arrays/array.hpp"
#include "producer/formats/spikes/spike_files.hpp"
#include "producer/formats/table/row_table.hpp"

namespace glmfeed::api {
namespace {

using Mask = std::vector<std::vector<bool>>;

void allow_pairs(const std::string& path, const producer::Root& root,
                 const data::Manifest& manifest, Mask& mask) {
  const auto table = producer::open_row_table(root, path, {}, {{"source"}, {"target"}});
  const auto source_column = table->column(0);
  const auto target_column = table->column(1);
  const Texts& sources = manifest.feature_names;
  const Texts& targets = manifest.target_names;
  const int64_t functions = manifest.basis.functions;
  bool is_used = false;
  while (table->next()) {
    const std::string id = producer::canonical_unit_id(table->text(source_column));
    const auto source = std::ranges::find(sources, id);
    if (source == sources.end() && std::ranges::count(targets, id) == 0) {
      throw input_error("{}: {} is none of the units in this fit", table->where(source_column),
                        in_quotes(id));
    }
    const auto target =
        std::ranges::find(targets, producer::canonical_unit_id(table->text(target_column)));
    // Pairs of other targets may stay in the file, so that one mask serves every `target`.
    if (source == sources.end() || target == targets.end()) continue;
    std::vector<bool>& allowed = mask[target - targets.begin()];
    std::fill_n(allowed.begin() + (source - sources.begin()) * functions, functions, true);
    is_used = true;
  }
  if (!is_used) throw input_error("{}: no row pairs a source of this fit with a target", path);
}

void allow_matrix(const std::string& path, const producer::Root& root, const design::Design& design,
                  Mask& mask) {
  const data::Tensor matrix = producer::read_whole_npy(root, path);
  const design::Term& history = *design.history();
  if (matrix.columns != std::ssize(mask) ||
      (matrix.rows != history.sources() && matrix.rows != design.features)) {
    throw input_error(
        "{}: the mask is {} x {}, but must be {} sources or {} features by {} targets", path,
        matrix.rows, matrix.columns, history.sources(), design.features, mask.size());
  }
  const int64_t width = matrix.rows == design.features ? 1 : history.basis.functions;
  std::vector<double> values(matrix.columns);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    matrix.read_row(row, values);
    for (int64_t k = 0; k < matrix.columns; ++k) {
      if (values[k] != 0 && values[k] != 1) {
        throw input_error("{}: row {}, column {}: {} is neither 0 nor 1", path, row, k, values[k]);
      }
      std::fill_n(mask[k].begin() + row * width, width, values[k] == 1);
    }
  }
}

}  // namespace

Mask read_mask(const std::string& path, const producer::Root& root,
               const data::Manifest& manifest) {
  const design::Design design(manifest);
  if (design.history()->size == 0)
    throw input_error("[[mask]]: with [[history=0]] there are no couplings");
  std::vector<bool> covariates_only(design.features, true);
  std::fill_n(covariates_only.begin(), design.history()->size, false);
  Mask mask(manifest.target_names.size(), covariates_only);
  const producer::MemoryItem* item = root.in_memory(path);
  const bool is_matrix = item != nullptr ? std::holds_alternative<producer::MemoryArray>(*item)
                                         : producer::is_npy_name(path);
  is_matrix ? allow_matrix(path, root, design, mask) : allow_pairs(path, root, manifest, mask);
  return mask;
}

}  // namespace glmfeed::api
