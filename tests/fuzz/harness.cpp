#include "fuzz/harness.hpp"

#include "producer/reader.hpp"
#include "support/data.hpp"
#include "trainer/feed/indexer.hpp"
#include "trainer/glm/design.hpp"

namespace glmfeed::fuzz {

std::string write_file(const std::string& name, std::string_view content) {
  static test::Folder folder;
  return folder.write(name, std::string(content));
}

Data read_dataset(const Dataset& dataset) {
  constexpr int64_t chunk_bytes = 97;
  constexpr int64_t most_batches = 20;
  const Root root = Root::unconfined();
  Manifest manifest = describe(dataset, root);
  if (manifest.text) {
    const Reader reader(dataset, manifest, root);
    Indexer indexer(manifest, dataset, chunk_bytes);
    for (std::vector<TextChunk> chunks; !(chunks = indexer.next_round()).empty();) {
      for (const TextChunk& chunk : chunks) indexer.add(reader.index(chunk));
    }
    manifest = std::move(indexer).finish();
  }
  Data data{Catalog(manifest)};
  const Catalog& catalog = data.catalog;
  // A few bytes may describe as much.
  if (catalog.largest_batch_bytes() > 16 * mebibyte) return data;
  const Design design(manifest);
  const Reader reader(dataset, manifest, root);
  for (int64_t id = 0; id < std::min(catalog.batches(), most_batches); ++id) {
    const auto batch = std::make_shared<const Batch>(reader.read(catalog.whole(id)));
    if (design.encoding) expanded(*batch, *design.encoding);
    if (id == 0) data.first_batch = batch;
  }
  return data;
}

}  // namespace glmfeed::fuzz
