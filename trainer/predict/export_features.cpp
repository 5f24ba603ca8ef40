// Writes the decoded features of a data set as one npy array.
#include "trainer/predict/predict.hpp"

#include "data/npy_header.hpp"
#include "design/block_view.hpp"
#include "trainer/execute/meter.hpp"

namespace glmfeed::trainer {
namespace {

void write_in_full(const design::BlockView& block, const design::Design& design, AtomicFile& out,
                   RunObserver& observer) {
  const int64_t row_bytes = design.features * data::size_of(data::DType::float64);
  const int64_t most_rows = data::rows_per_block(row_bytes);
  const Buffer buffer(most_rows * row_bytes);
  for (int64_t first = 0; first < block.rows; first += most_rows) {
    const int64_t rows = std::min(most_rows, block.rows - first);
    for (int64_t i = 0; i < rows; ++i) {
      block.read_features(first + i, {buffer.data<double>() + i * design.features,
                                      static_cast<size_t>(design.features)});
    }
    out.write(buffer.share().slice(0, rows * row_bytes).text());
    observer.poll();
  }
}

}  // namespace

void export_features(Feed& feed, AtomicFile& out, RunObserver& observer) {
  const data::Catalog& catalog = *feed.catalog();
  const design::Design design(catalog.manifest());
  const data::Schema& schema = catalog.manifest().schema;
  const int x = data::find_tensor(schema, data::features_name);
  if (x < 0) throw input_error("the data has no features \"x\" to write");
  const data::TensorType& type = schema[x];
  const bool is_dense = type.layout == data::Layout::dense && !design.is_derived();
  std::vector<int64_t> shape = is_dense ? type.row_shape : std::vector{design.features};
  shape.insert(shape.begin(), catalog.rows());
  out.write(data::format_npy_header(is_dense ? type.dtype : data::DType::float64, shape));

  Meter meter(catalog.rows());
  const auto write = [&](const std::shared_ptr<const data::Batch>& batch, bool fresh) {
    if (batch->dropped > 0) throw run_error("a producer dropped rows that it was told to keep");
    for (const data::Block& block : batch->blocks) {
      const design::BlockView view(batch->schema, block, design);
      is_dense ? out.write(view.x->values.text()) : write_in_full(view, design, out, observer);
    }
    meter.add(*batch, fresh);
    observer.progress(meter.measure({.pass = 1}, 0));
    return true;
  };
  feed.sweep(all_batches(feed.catalog()), write);
  out.commit();
}

}  // namespace glmfeed::trainer
