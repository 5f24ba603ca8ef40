#include "trainer/run/export_features.hpp"

#include <algorithm>

#include "trainer/run/meter.hpp"
#include "wire/npy_header.hpp"

namespace glmfeed {
namespace {

void write_sparse(const Tensor& x, AtomicFile& out, RunObserver& observer) {
  const int64_t row_bytes = x.columns * size_of(DType::float64);
  const int64_t most_rows = rows_per_block(row_bytes);
  const Buffer buffer(most_rows * row_bytes);
  for (int64_t first = 0; first < x.rows; first += most_rows) {
    const int64_t rows = std::min(most_rows, x.rows - first);
    for (int64_t i = 0; i < rows; ++i) {
      x.read_row(first + i,
                 {buffer.data<double>() + i * x.columns, static_cast<size_t>(x.columns)});
    }
    out.write(buffer.share().slice(0, rows * row_bytes).text());
    observer.poll();
  }
}

}  // namespace

void export_features(Feed& feed, AtomicFile& out, RunObserver& observer) {
  const Catalog& catalog = *feed.catalog();
  const int x = find_tensor(catalog.manifest().schema, features_name);
  if (x < 0) throw input_error("the data has no features \"x\" to write");
  const TensorType& type = catalog.manifest().schema[x];
  std::vector<int64_t> shape = type.row_shape;
  shape.insert(shape.begin(), catalog.rows());
  out.write(format_npy_header(type.layout == Layout::csr ? DType::float64 : type.dtype, shape));
  Meter meter(catalog.rows());
  feed.sweep(all_batches(feed.catalog()),
             [&](const std::shared_ptr<const Batch>& batch, bool fresh) {
               if (batch->dropped > 0)
                 throw run_error("a producer dropped rows that it was told to keep");
               for (const Block& block : batch->blocks) {
                 const Tensor& tensor = block.tensors[x];
                 tensor.layout == Layout::csr ? write_sparse(tensor, out, observer)
                                              : out.write(tensor.values.text());
               }
               meter.add(*batch, fresh);
               observer.progress(meter.measure({.pass = 1}, 0));
               return true;
             });
  out.commit();
}

}  // namespace glmfeed
