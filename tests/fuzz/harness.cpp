#include "fuzz/harness.hpp"

#include "design/block_view.hpp"
#include "design/bound_formula.hpp"
#include "design/cell_tally.hpp"
#include "design/formula_statistics.hpp"
#include "producer/service/reader.hpp"
#include "support/data.hpp"

namespace glmfeed::fuzz {

std::string write_file(const std::string& name, std::string_view content) {
  static test::Folder folder;
  return folder.write(name, std::string(content));
}

Data read_dataset(const data::Dataset& dataset) {
  constexpr int64_t chunk_bytes = 97;
  constexpr int64_t most_batches = 20;
  const producer::Root root = producer::Root::unconfined();
  data::Manifest manifest = producer::describe(dataset, root);
  if (manifest.text) manifest = test::index_chunks(dataset, manifest, chunk_bytes, root);
  if (manifest.formula) {
    const producer::Reader reader(dataset, manifest, root);
    design::FormulaStatistics statistics(reader.catalog(), 1);
    for (int64_t id = 0; id < reader.catalog().batches(); ++id)
      statistics.add(reader.read(reader.catalog().whole(id)));
    const producer::Reader settled(dataset, statistics.finish(), root);
    design::CellTally cells(settled.catalog());
    for (int64_t id = 0; cells.is_needed() && id < settled.catalog().batches(); ++id)
      cells.add(settled.read(settled.catalog().whole(id)));
    manifest = settled.catalog().manifest();
    manifest.formula.value().cells = cells.finish();
    design::apply_formula(manifest);
  }
  Data data{data::Catalog(manifest)};
  const data::Catalog& catalog = data.catalog;
  // A few bytes of input can describe a huge batch, which is no fault of the reader.
  if (catalog.largest_batch_bytes() > 16 * mebibyte) return data;
  const design::Design design(manifest);
  const producer::Reader reader(dataset, manifest, root);
  for (int64_t id = 0; id < std::min(catalog.batches(), most_batches); ++id) {
    const auto batch = std::make_shared<const data::Batch>(reader.read(catalog.whole(id)));
    design::expanded(*batch, design);
    if (id == 0) data.first_batch = batch;
  }
  return data;
}

}  // namespace glmfeed::fuzz
