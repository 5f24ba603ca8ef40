// Files and batches for tests.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/batch.hpp"
#include "producer/service/reader.hpp"

namespace glmfeed::test {

using Matrix = std::vector<std::vector<double>>;

// A temporary folder, which is removed with all that it holds.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  [[nodiscard]] std::string path(const std::string& name = "") const { return path_ + "/" + name; }
  // Returns the file's path.
  std::string write(const std::string& name, const std::string& content);
  [[nodiscard]] std::string read(const std::string& name) const;

 private:
  std::string path_;
};

// A share `density` of the values is uniform in [-2, 2), and the others are 0.
Matrix random_matrix(int64_t rows, int64_t columns, uint64_t seed, double density = 1);

// The type must be float32, float64, int16 or int32.
data::Tensor make_tensor(const Matrix& rows, data::DType dtype, data::Layout layout);

std::shared_ptr<const data::Batch> make_batch(const Matrix& x, const Matrix& y, int64_t block_rows,
                                              data::DType dtype = data::DType::float64,
                                              data::Layout layout = data::Layout::dense);

// Adds a dense tensor, cut into the batch's blocks.
void add_tensor(data::Batch& batch, std::string_view name, data::DType dtype, const Matrix& rows);

// Random events, of which `density` is the share of bins with a count for each unit.
std::shared_ptr<const data::Batch> make_event_batch(int64_t rows, int64_t sources, int64_t targets,
                                                    int64_t lags, int64_t covariates,
                                                    double density, int64_t block_rows);
Matrix rows_of(const data::Batch& batch, std::string_view tensor);

// The manifest once every chunk is indexed, as producers and a trainer would do together.
data::Manifest index_chunks(const data::Dataset& dataset, const data::Manifest& manifest,
                            int64_t chunk_bytes, const producer::Root& root);

// A data set read whole without a network: described, indexed, then batch by batch.
struct Loaded {
  data::Manifest manifest;
  Matrix x;
  Matrix y;
  std::vector<data::Batch> batches;
};
Loaded load(const data::Dataset& dataset, int64_t chunk_bytes = mebibyte,
            const producer::Root& root = producer::Root::unconfined());

}  // namespace glmfeed::test
