// The npy source: features from one array and, with --labels, targets from another.
#include <algorithm>

#include "producer/npy_array.hpp"
#include "producer/source.hpp"
#include "producer/text.hpp"

namespace glmfeed {
namespace {

void check_lengths(const Manifest& manifest) {
  const auto& features = manifest.files;
  const auto& labels = manifest.label_files;
  for (size_t i = 0; features.size() == labels.size() && i < labels.size(); ++i) {
    if (features[i].rows != labels[i].rows) {
      throw input_error("{} has {} rows, but its labels, {}, have {}", features[i].path,
                        features[i].rows, labels[i].path, labels[i].rows);
    }
  }
  int64_t label_rows = 0;
  for (const FileEntry& file : labels) label_rows += file.rows;
  const auto name = [](const std::vector<FileEntry>& files) {
    return files.size() == 1 ? files[0].path
                             : fmt::format("{} and {} more", files[0].path, files.size() - 1);
  };
  if (label_rows != manifest.rows()) {
    throw input_error("the features ({}) have {} rows, but the labels ({}) have {}", name(features),
                      manifest.rows(), name(labels), label_rows);
  }
}

Manifest describe_npy(const Dataset& dataset, const std::vector<std::string>& files,
                      const Root& root) {
  Manifest manifest;
  manifest.schema.push_back(describe_npy_array(features_name, files, root, manifest.files));
  if (!dataset.labels.empty()) {
    manifest.schema.push_back(describe_npy_array(
        targets_name, root.expand(dataset.labels, is_npy_name), root, manifest.label_files));
    check_lengths(manifest);
  }
  return manifest;
}

class NpySource final : public Source {
 public:
  NpySource(const Catalog& catalog, const Root& root) : catalog_(catalog) {
    const Manifest& manifest = catalog.manifest();
    for (const TensorType& type : manifest.schema) {
      arrays_.push_back(std::make_unique<NpyArray>(
          type, type.name == targets_name ? manifest.label_files : manifest.files, root));
    }
  }

  void read(Batch& batch) const override {
    const Slice& slice = batch.slice;
    const BatchPlace place = catalog_.place(slice.batch);
    std::vector<Bytes> arrays;
    for (const auto& array : arrays_) {
      arrays.push_back(array->read(place.first_row + slice.first_row, slice.rows));
    }
    batch.note_origin(0, place.file_row + slice.first_row);
    const int64_t block_rows = rows_per_block(catalog_.manifest().bytes_of(1, 0));
    for (int64_t first = 0; first < slice.rows; first += block_rows) {
      Block& block = batch.blocks.emplace_back(Block{std::min(block_rows, slice.rows - first), {}});
      for (size_t i = 0; i < arrays.size(); ++i) {
        const TensorType& type = batch.schema[i];
        const int64_t row_bytes = type.dense_row_bytes();
        block.tensors.push_back(
            Tensor::dense(type.dtype, block.rows, type.columns(),
                          arrays[i].slice(first * row_bytes, block.rows * row_bytes)));
      }
    }
  }

 private:
  const Catalog& catalog_;
  std::vector<std::unique_ptr<NpyArray>> arrays_;
};

}  // namespace

bool is_npy_name(const std::string& path) { return lower_case(path).ends_with(".npy"); }

Format npy_format() { return {"npy", {".npy"}, describe_npy, open_source<NpySource>}; }

}  // namespace glmfeed
