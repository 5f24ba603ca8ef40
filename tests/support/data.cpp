#include "support/data.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/random_bits.hpp"
#include "trainer/feed/indexer.hpp"

namespace glmfeed::test {

namespace fs = std::filesystem;

Folder::Folder() : path_((fs::temp_directory_path() / "glmfeed-test-XXXXXX").string()) {
  if (::mkdtemp(path_.data()) == nullptr) throw run_error("cannot make {}", path_);
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the folder.
std::string Folder::write(const std::string& name, const std::string& content) {
  fs::create_directories(fs::path(path(name)).parent_path());
  std::ofstream(path(name), std::ios::binary) << content;
  return path(name);
}

std::string Folder::read(const std::string& name) const {
  std::ostringstream content;
  content << std::ifstream(path(name), std::ios::binary).rdbuf();
  return content.str();
}

Matrix random_matrix(int64_t rows, int64_t columns, uint64_t seed, double density) {
  Matrix matrix(rows, std::vector<double>(columns));
  const uint64_t stream = random_bits(seed, 0);
  uint64_t counter = 0;
  for (auto& row : matrix) {
    for (double& value : row) {
      const bool is_stored = random_uniform(stream, counter++) < density;
      value = is_stored ? 4 * random_uniform(stream, counter++) - 2 : 0;
    }
  }
  return matrix;
}

data::Tensor make_tensor(const Matrix& rows, data::DType dtype, data::Layout layout) {
  std::vector<double> values;
  std::vector<int32_t> indices;
  std::vector<int64_t> offsets{0};
  for (const auto& row : rows) {
    for (int32_t j = 0; j < std::ssize(row); ++j) {
      if (layout == data::Layout::csr && row[j] == 0) continue;
      values.push_back(row[j]);
      indices.push_back(j);
    }
    offsets.push_back(std::ssize(values));
  }
  // Of the exact size, so that the sanitizer sees a read past the end.
  const Bytes bytes = dtype == data::DType::float32
                          ? Bytes::adopt(std::vector<float>(values.begin(), values.end()))
                      : dtype == data::DType::int16
                          ? Bytes::adopt(std::vector<int16_t>(values.begin(), values.end()))
                      : dtype == data::DType::int32
                          ? Bytes::adopt(std::vector<int32_t>(values.begin(), values.end()))
                          : Bytes::adopt(values);
  const int64_t columns = std::ssize(rows[0]);
  return layout == data::Layout::dense
             ? data::Tensor::dense(dtype, std::ssize(rows), columns, bytes)
             : data::Tensor::csr(dtype, columns, bytes, Bytes::adopt(indices),
                                 Bytes::adopt(offsets));
}

std::shared_ptr<const data::Batch> make_batch(const Matrix& x, const Matrix& y, int64_t block_rows,
                                              data::DType dtype, data::Layout layout) {
  auto batch = std::make_shared<data::Batch>();
  batch->slice.rows = std::ssize(x);
  batch->schema = {{"x", dtype, layout, {std::ssize(x[0])}},
                   {"y", data::DType::float64, data::Layout::dense, {std::ssize(y[0])}}};
  for (int64_t first = 0; first < std::ssize(x); first += block_rows) {
    const int64_t end = std::min(first + block_rows, std::ssize(x));
    batch->blocks.push_back({end - first,
                             {make_tensor({x.begin() + first, x.begin() + end}, dtype, layout),
                              make_tensor({y.begin() + first, y.begin() + end},
                                          data::DType::float64, data::Layout::dense)}});
  }
  return batch;
}

void add_tensor(data::Batch& batch, std::string_view name, data::DType dtype, const Matrix& rows) {
  batch.schema.push_back({std::string(name), dtype, data::Layout::dense, {std::ssize(rows[0])}});
  for (auto first = rows.begin(); data::Block & block : batch.blocks) {
    block.tensors.push_back(make_tensor({first, first + block.rows}, dtype, data::Layout::dense));
    first += block.rows;
  }
}

std::shared_ptr<const data::Batch> make_event_batch(int64_t rows, int64_t sources, int64_t targets,
                                                    int64_t lags, int64_t covariates,
                                                    double density, int64_t block_rows) {
  auto batch = std::make_shared<data::Batch>();
  batch->slice.rows = rows;
  batch->schema = {{"x", data::DType::int32, data::Layout::events, {sources}},
                   {"y", data::DType::int32, data::Layout::events, {targets}}};
  if (covariates > 0)
    batch->schema.push_back({"c", data::DType::float32, data::Layout::dense, {covariates}});
  for (int64_t first = 0; first < rows; first += block_rows) {
    const int64_t count = std::min(block_rows, rows - first);
    // It reaches further back than the lags, which a back end must ignore.
    const auto events = [&](int64_t columns, int64_t back) {
      std::vector<int32_t> counts;
      std::vector<int32_t> indices;
      std::vector<int64_t> event_rows;
      const Matrix drawn = random_matrix(back + count, columns, first + back, density);
      for (int64_t i = 0; i < (back + count) * columns; ++i) {
        if (drawn[i / columns][i % columns] == 0) continue;
        counts.push_back(drawn[i / columns][i % columns] > 1 ? 3 : 1);
        indices.push_back(static_cast<int32_t>(i % columns));
        event_rows.push_back(i / columns - back);
      }
      return data::Tensor::events(count, columns, counts, indices, event_rows);
    };
    batch->blocks.push_back({count, {events(sources, lags + 3), events(targets, 1)}});
    if (covariates == 0) continue;
    batch->blocks.back().tensors.push_back(make_tensor(random_matrix(count, covariates, first),
                                                       data::DType::float32, data::Layout::dense));
  }
  return batch;
}

Matrix rows_of(const data::Batch& batch, std::string_view tensor) {
  Matrix rows;
  const int position = data::find_tensor(batch.schema, tensor);
  for (const data::Block& block : batch.blocks) {
    for (int64_t row = 0; position >= 0 && row < block.rows; ++row) {
      block.tensors[position].read_row(row, rows.emplace_back(block.tensors[position].columns));
    }
  }
  return rows;
}

data::Manifest index_chunks(const data::Dataset& dataset, const data::Manifest& manifest,
                            int64_t chunk_bytes, const producer::Root& root) {
  const producer::Reader reader(dataset, manifest, root);
  trainer::Indexer indexer(manifest, dataset, chunk_bytes);
  for (std::vector<wire::TextChunk> chunks; !(chunks = indexer.next_round()).empty();) {
    for (const wire::TextChunk& chunk : chunks) indexer.add(reader.index(chunk));
  }
  return std::move(indexer).finish();
}

Loaded load(const data::Dataset& dataset, int64_t chunk_bytes, const producer::Root& root) {
  Loaded loaded{producer::describe(dataset, root), {}, {}, {}};
  if (loaded.manifest.text || std::ranges::any_of(loaded.manifest.inputs, &data::Input::is_open)) {
    loaded.manifest = index_chunks(dataset, loaded.manifest, chunk_bytes, root);
  }
  const data::Catalog catalog(loaded.manifest);
  const producer::Reader reader(dataset, loaded.manifest, root);
  for (int64_t id = 0; id < catalog.batches(); ++id) {
    const data::Batch& batch = loaded.batches.emplace_back(reader.read(catalog.whole(id)));
    for (auto& row : rows_of(batch, "x")) loaded.x.push_back(std::move(row));
    for (auto& row : rows_of(batch, "y")) loaded.y.push_back(std::move(row));
  }
  return loaded;
}

}  // namespace glmfeed::test
