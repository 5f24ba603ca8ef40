// The features that a data set's tensors stand for.
#pragma once

#include <memory>

#include "design/encoding.hpp"

namespace glmfeed::design {

// Makes features of events: feature n K + k of a row sums, over the lags l, the basis at (l, k)
// times the count of source n in the bin l before that row. Any covariates follow those.
struct History {
  data::Basis basis;
  int64_t sources = 0;

  [[nodiscard]] int64_t features() const { return sources * basis.functions; }
};

struct Design {
  // Data without the tensor "x" has no features.
  explicit Design(const data::Manifest& manifest);

  data::Layout layout = data::Layout::dense;
  int64_t features = 0;
  double values_per_row = 0;                 // That are not known to be 0.
  std::vector<std::string> names;            // Empty where the data has none.
  std::shared_ptr<const History> history;    // Only for events.
  std::shared_ptr<const Encoding> encoding;  // Only with categories.
  // The first feature of each source or input, then the end. Empty if each stands alone.
  std::vector<int64_t> groups;
};

// The tensors of a block by their roles. Those that it lacks are null.
class BlockView {
 public:
  // With an encoding, `x` holds the expanded features.
  BlockView(const data::Schema& schema, const data::Block& block,
            const Encoding* encoding = nullptr);

  // Writes one row of the design.
  void read_features(int64_t row, const History* history, std::span<double> out) const;
  // Float64 for each row, or empty where there are none. The offsets include the log-exposures.
  [[nodiscard]] Bytes row_weights() const;
  [[nodiscard]] Bytes row_offsets() const;
  [[nodiscard]] double total_weight() const;

  int64_t rows;
  const data::Tensor* x;
  const data::Tensor* y;
  const data::Tensor* covariates;
  const data::Tensor* codes;
  const data::Tensor* weights;
  const data::Tensor* offsets;
  const data::Tensor* exposures;

 private:
  std::shared_ptr<const data::Tensor> expanded_;
};

// Calls `visit(column, value, weight)` for each target that the block stores.
template <class Visit>
void for_each_target(const BlockView& block, const Visit& visit) {
  const Bytes weights = block.row_weights();
  int64_t count = 0;
  data::for_each_stored(*block.y, [&](int64_t column, double value) {
    visit(column, value, weights.size() > 0 ? weights.as<double>()[count++ / block.y->columns] : 1);
  });
}

// The batch with expanded features in the place of its numbers and codes.
data::Batch expanded(data::Batch batch, const Encoding& encoding);

}  // namespace glmfeed::design
