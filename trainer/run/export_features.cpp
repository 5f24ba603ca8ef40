#include "trainer/run/export_features.hpp"

#include "trainer/glm/design.hpp"
#include "trainer/run/meter.hpp"
#include "wire/npy_header.hpp"

namespace glmfeed {
namespace {

void write_in_full(const BlockView& block, const Design& design, AtomicFile& out,
                   RunObserver& observer) {
  const int64_t row_bytes = design.features * size_of(DType::float64);
  const int64_t most_rows = rows_per_block(row_bytes);
  const Buffer buffer(most_rows * row_bytes);
  for (int64_t first = 0; first < block.rows; first += most_rows) {
    const int64_t rows = std::min(most_rows, block.rows - first);
    for (int64_t i = 0; i < rows; ++i) {
      block.read_features(
          first + i, design.history.get(),
          {buffer.data<double>() + i * design.features, static_cast<size_t>(design.features)});
    }
    out.write(buffer.share().slice(0, rows * row_bytes).text());
    observer.poll();
  }
}

}  // namespace

void export_features(Feed& feed, AtomicFile& out, RunObserver& observer) {
  const Catalog& catalog = *feed.catalog();
  const Design design(catalog.manifest());
  const Schema& schema = catalog.manifest().schema;
  const int x = find_tensor(schema, features_name);
  if (x < 0) throw input_error("the data has no features \"x\" to write");
  const TensorType& type = schema[x];
  const bool is_dense = type.layout == Layout::dense && !design.encoding;
  std::vector<int64_t> shape = is_dense ? type.row_shape : std::vector{design.features};
  shape.insert(shape.begin(), catalog.rows());
  out.write(format_npy_header(is_dense ? type.dtype : DType::float64, shape));

  Meter meter(catalog.rows());
  const auto write = [&](const std::shared_ptr<const Batch>& batch, bool fresh) {
    if (batch->dropped > 0) throw run_error("a producer dropped rows that it was told to keep");
    for (const Block& block : batch->blocks) {
      const BlockView view(batch->schema, block, design.encoding.get());
      is_dense ? out.write(view.x->values.text()) : write_in_full(view, design, out, observer);
    }
    meter.add(*batch, fresh);
    observer.progress(meter.measure({.pass = 1}, 0));
    return true;
  };
  feed.sweep(all_batches(feed.catalog()), write);
  out.commit();
}

}  // namespace glmfeed
