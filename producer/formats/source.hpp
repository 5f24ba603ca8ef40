// What every format provides: a manifest for a data set, and then any batch of it.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "data/batch.hpp"
#include "data/manifest.hpp"
#include "producer/storage/root.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

// Random access, from any number of threads. The catalog must outlive it.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // Fills in the blocks and origins of a batch whose slice and schema are set and valid.
  virtual void read(data::Batch& batch) const = 0;

  // For text, and for the levels of a table. A packed file is one chunk, which can take long.
  [[nodiscard]] virtual wire::TextIndex index(const wire::TextChunk& /*chunk*/,
                                              const std::stop_token& /*stop*/) const {
    throw run_error("this format has no index");
  }
};

struct Format {
  std::string_view name;
  std::vector<std::string_view> extensions;
  // `files` is what the data set's paths expand to.
  data::Manifest (*describe)(const data::Dataset& dataset, const std::vector<std::string>& files,
                             const Root& root);
  std::unique_ptr<Source> (*open)(const data::Dataset& dataset, const data::Catalog& catalog,
                                  const Root& root);
};

template <class Kind>
std::unique_ptr<Source> open_source(const data::Dataset& dataset, const data::Catalog& catalog,
                                    const Root& root) {
  if constexpr (std::is_constructible_v<Kind, const data::Catalog&, const Root&>) {
    return std::make_unique<Kind>(catalog, root);
  } else {
    return std::make_unique<Kind>(dataset, catalog, root);
  }
}

Format npy_format();
Format zarr_format();
Format csv_format();
Format memory_table_format();
Format parquet_format();
Format libsvm_format();
Format synthetic_format();
// The batches of the root's function.
Format external_format();
// A recording of spikes, in any of its own file formats. It is given the paths unexpanded.
Format spikes_format();

}  // namespace glmfeed::producer
