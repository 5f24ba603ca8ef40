#include "data/data_digest.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/checksum.hpp"
#include "base/error.hpp"

namespace glmfeed::data {
namespace {

constexpr int64_t part_bytes = 64 * mebibyte;
constexpr int64_t most_parts = 65'536;

std::string digest_with(const Manifest& manifest, const auto& digest_of_file) {
  std::string text =
      fmt::format("{} {} {}\n", manifest.format, manifest.sparse_values, manifest.checksum);
  for (const TensorType& type : manifest.schema) {
    text += fmt::format("{} {} {}\n", type.name, name_of(type.dtype), type.columns());
  }
  for (const FileEntry* file : all_files(manifest)) {
    text += fmt::format("{} {} {}\n",
                        manifest.format == "synthetic" ? file->path : digest_of_file(*file),
                        file->bytes, file->rows);
  }
  return digest_of(text);
}

}  // namespace

std::string data_digest(const Manifest& manifest) {
  std::string text = digest_with(manifest, [](const FileEntry& file) {
    if (file.is_sampled && file.content.empty()) throw run_error("{} is not hashed", file.path);
    return file.is_sampled ? file.content : file.digest;
  });
  for (const Stretch& stretch : manifest.stretches) {
    text += fmt::format(" {}+{}", stretch.start_ns, stretch.rows);
  }
  // A basis may come from a file of its own.
  text += fmt::format("{}", manifest.basis.values);
  for (const Covariate& covariate : manifest.covariates)
    text += fmt::format("{}", covariate.basis.values);
  // A partition's keys come from its path, so no file's digest covers them.
  for (const Input& input : manifest.inputs) text += fmt::format("{}", input.levels);
  return digest_of(text);
}

std::string sampled_data_digest(const Manifest& manifest) {
  return digest_with(manifest, [](const FileEntry& file) { return file.digest; });
}

bool has_sampled_files(const Manifest& manifest) {
  return std::ranges::any_of(all_files(manifest), &FileEntry::is_sampled);
}

bool has_chunk_files(const FileEntry& entry) {
  return entry.digest.find(':') != std::string::npos && !entry.digest.starts_with("1x");
}

// A Zarr array, data in memory and a batch function have no size in bytes, so they are split by
// rows.
int64_t count_parts(const FileEntry& entry) {
  constexpr int64_t part_rows = 4096;
  const bool goes_by_rows = entry.bytes == 0 || has_chunk_files(entry);
  const int64_t parts = goes_by_rows ? entry.rows / std::max(entry.chunk_rows, part_rows)
                                     : (entry.bytes + part_bytes - 1) / part_bytes;
  return std::clamp<int64_t>(parts, 1, most_parts);
}

std::string join_part_digests(const std::vector<std::string>& digests) {
  return digest_of(fmt::format("{}", fmt::join(digests, "")));
}

std::string batch_digest(const Batch& batch) {
  std::string digests;
  for (const Block& block : batch.blocks) {
    for (const Tensor& tensor : block.tensors) {
      for (const Bytes* part : {&tensor.values, &tensor.indices, &tensor.offsets}) {
        digests += digest_of(part->text());
      }
    }
  }
  return digest_of(digests);
}

}  // namespace glmfeed::data
