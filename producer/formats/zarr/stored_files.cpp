// Lists the files that hold a Zarr array, for computing its digests.
#include <filesystem>

#include "producer/formats/zarr/metadata.hpp"
#include "producer/formats/zarr/zarr.hpp"

namespace glmfeed::producer {
namespace {

class StoredFiles {
 public:
  StoredFiles(const Root& root, const std::string& path) : path_(path), metadata_(root, path) {
    for (size_t i = 0; i < metadata_.shape.size(); ++i) {
      const int64_t extent = metadata_.chunk_shape[i];
      grid_.push_back(metadata_.shape[i] / extent + (metadata_.shape[i] % extent > 0 ? 1 : 0));
      chunks_ = grid_[i] > 0 && chunks_ > max_count / grid_[i] ? max_count : chunks_ * grid_[i];
    }
  }

  [[nodiscard]] const std::vector<std::string>& metadata() const { return metadata_.files; }
  [[nodiscard]] int64_t chunks() const { return chunks_; }
  // Chunks, or shards, are numbered in C order.
  [[nodiscard]] std::string chunk(int64_t number) const {
    zarr::Shape position(grid_.size());
    for (size_t axis = grid_.size(); axis-- > 0; number /= grid_[axis]) {
      position[axis] = number % grid_[axis];
    }
    return (path_ / metadata_.key(position)).string();
  }

 private:
  std::filesystem::path path_;
  zarr::Metadata metadata_;
  zarr::Shape grid_;
  int64_t chunks_ = 1;
};

}  // namespace

std::vector<std::string> sample_zarr_files(const Root& root, const std::string& path,
                                           int64_t most) {
  const StoredFiles files(root, path);
  const int64_t count = files.chunks();
  std::vector<std::string> names = files.metadata();
  for (int64_t i = 0; i < std::min(count, most); ++i) {
    names.push_back(files.chunk(count <= most ? i : (count - 1) * i / (most - 1)));
  }
  return names;
}

std::vector<std::string> zarr_files_in_part(const Root& root, const std::string& path, int64_t part,
                                            int64_t parts) {
  const StoredFiles files(root, path);
  const int64_t length = files.chunks() / parts + 1;
  std::vector<std::string> names = part == 0 ? files.metadata() : std::vector<std::string>();
  for (int64_t i = part * length; i < std::min(files.chunks(), (part + 1) * length); ++i) {
    names.push_back(files.chunk(i));
  }
  return names;
}

}  // namespace glmfeed::producer
