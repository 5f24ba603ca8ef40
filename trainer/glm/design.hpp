// The features that a data set's tensors stand for.
#pragma once

#include <memory>

#include "wire/manifest.hpp"

namespace glmfeed {

// Makes features of events: feature n K + k of a row sums, over the lags l, the basis at (l, k)
// times the count of source n in the bin l before that row. Any covariates follow those.
struct History {
  Basis basis;
  int64_t sources = 0;

  [[nodiscard]] int64_t features() const { return sources * basis.functions; }
};

struct Design {
  // Data without the tensor "x" has no features.
  explicit Design(const Manifest& manifest);

  Layout layout = Layout::dense;
  int64_t features = 0;
  double values_per_row = 0;               // That are not known to be 0.
  std::vector<std::string> names;          // Empty where the data has none.
  std::shared_ptr<const History> history;  // Only for events.
  // The first feature of each source or covariate, then the end. Empty if each stands alone.
  std::vector<int64_t> groups;
};

// The tensors of a block by their roles. Those that it lacks are null.
struct BlockView {
  BlockView(const Schema& schema, const Block& block);

  // Writes one row of the design.
  void read_features(int64_t row, const History* history, std::span<double> out) const;

  int64_t rows;
  const Tensor* x;
  const Tensor* y;
  const Tensor* covariates;
};

}  // namespace glmfeed
