#include "producer/formats/zarr/zarr.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <unordered_map>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "producer/formats/zarr/chunk_cache.hpp"
#include "producer/formats/zarr/metadata.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace zarr {
namespace {

// A slab is the chunks that hold the same rows. A few may be in use at once, by several workers.
constexpr int64_t slabs_kept = 4;
constexpr int64_t least_cache_bytes = 64 * mebibyte;

template <class T>
Bytes unpacked(const Packing& packing, data::DType dtype, const Bytes& items) {
  const int64_t count = items.size() / data::size_of(dtype);
  const Buffer out(count * static_cast<int64_t>(sizeof(T)));
  std::array<double, 1024> values{};
  for (int64_t first = 0; first < count; first += std::ssize(values)) {
    const auto part = std::span(values).first(std::min(std::ssize(values), count - first));
    data::to_float64(dtype, items.data() + first * data::size_of(dtype), part);
    for (const double missing : packing.missing) std::ranges::replace(part, missing, double{NAN});
    std::ranges::transform(part, out.data<T>() + first, [&](double value) {
      return static_cast<T>(value * packing.scale + packing.offset);
    });
  }
  return out.share();
}

// Detects a chunk file that changes, appears or disappears between two reads. Thread-safe.
class ChunkVersions {
 public:
  void check(const std::string& name, const std::optional<File>& file) {
    const std::hash<std::string> hash;
    const size_t key = hash(name);
    const size_t version = file ? hash(file->version()) + file->size() : 0;
    const std::scoped_lock lock(mutex_);
    if (versions_.size() < most_files) versions_.try_emplace(key, version);
    if (const auto found = versions_.find(key);
        found != versions_.end() && found->second != version) {
      throw input_error("{}: the file changed during the run", name);
    }
  }

 private:
  static constexpr size_t most_files = 250'000;  // About 10 MB.

  std::mutex mutex_;
  std::unordered_map<size_t, size_t> versions_;
};

class ZarrArray final : public Array {
 public:
  ZarrArray(Root root, const std::string& path)
      : root_(std::move(root)),
        metadata_(root_, path),
        sharding_(metadata_.plain_sharding()),
        chunk_shape_(sharding_ != nullptr ? sharding_->chunk_shape : metadata_.chunk_shape) {
    const Packing& packing = metadata_.packing;
    const data::DType stored = metadata_.dtype;
    const bool stays_float32 =
        data::kind_of(stored) == 'f' && data::fits_float32(stored) && !packing.rescales();
    describe({.path = path,
              .bytes = metadata_.file_bytes,
              .chunk_rows = chunk_shape_.empty() ? 0 : chunk_shape_[0]},
             !packing.is_used() ? stored
             : stays_float32    ? data::DType::float32
                                : data::DType::float64,
             metadata_.shape);
    slab_grid_ = grid_of(metadata_.shape, chunk_shape_);
    slab_grid_[0] = 1;
    const int64_t chunk_bytes = product(chunk_shape_) * data::size_of(stored) + kibibyte;
    const int64_t most = std::max<int64_t>(1, usable_memory_bytes() / 4 / chunk_bytes);
    cache_ = std::make_unique<ChunkCache>(std::min(
        most, std::max(slabs_kept * product(slab_grid_), least_cache_bytes / chunk_bytes)));
    if (product(slab_grid_) <= most) return;
    warning = fmt::format(
        "{}: the chunks that hold the same {} rows do not fit in a producer's memory, so each "
        "batch decodes them anew; store it with fewer rows in a chunk",
        path, chunk_shape_[0]);
  }

  [[nodiscard]] data::Tensor read(int64_t first_row, int64_t rows,
                                  data::Batch& batch) const override {
    Shape shape = metadata_.shape;
    shape[0] = rows;
    const Buffer out(product(shape) * metadata_.fill.size());
    ReadState state{first_row, rows, strides_of(shape), out, batch};
    // Chunks that another thread is decoding are left until last, so that both can work.
    std::vector<std::pair<Shape, std::shared_future<ChunkCache::Chunk>>> later;
    for (int64_t slab = first_row / chunk_shape_[0]; slab * chunk_shape_[0] < first_row + rows;
         ++slab) {
      const int64_t start = slab * chunk_shape_[0];
      const int64_t end = std::min(start + chunk_shape_[0], entry.rows);
      const int64_t wanted = std::min(end, first_row + rows) - std::max(start, first_row);
      Shape position(shape.size());
      do {
        position[0] = slab;
        auto chunk =
            cache_->take(position, wanted, end - start, [&] { return load(position, state); });
        if (chunk.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
          copy_chunk(position, chunk.get(), state);
        } else {
          later.emplace_back(position, std::move(chunk));
        }
        position[0] = 0;
      } while (advance(position, slab_grid_));
    }
    for (const auto& [position, chunk] : later) copy_chunk(position, chunk.get(), state);
    if (!metadata_.packing.is_used()) return dense_rows(rows, out.share());
    const auto unpack = type.dtype == data::DType::float32 ? unpacked<float> : unpacked<double>;
    return dense_rows(rows, unpack(metadata_.packing, metadata_.dtype, out.share()));
  }

 private:
  struct ReadState {
    int64_t first_row;
    int64_t rows;
    Shape strides;
    Buffer out;
    data::Batch& batch;
    std::map<std::string, std::optional<Shard>> shards;  // Empty for one that is not stored.
  };

  ChunkCache::Chunk load(const Shape& position, ReadState& state) const {
    Shape outer = position;
    Shape inner = position;
    for (size_t i = 0; sharding_ != nullptr && i < position.size(); ++i) {
      outer[i] /= sharding_->grid[i];
      inner[i] %= sharding_->grid[i];
    }
    const std::string name = metadata_.file_at(outer);
    try {
      const auto stored =
          sharding_ != nullptr ? read_from_shard(name, inner, state) : read_file(name);
      if (!stored) return std::nullopt;
      ++state.batch.decoded_chunks;
      return decode(sharding_ != nullptr ? sharding_->codecs : metadata_.codecs, *stored,
                    chunk_shape_, metadata_.fill);
    } catch (const Error& error) {
      // An I/O error already names the file, and is not damage.
      if (std::string_view(error.what()).starts_with(name) || is_url(error.what())) throw;
      throw input_error("{}: the chunk is damaged: {}", name, error.what());
    }
  }

  [[nodiscard]] std::optional<Bytes> read_file(const std::string& name) const {
    const std::optional<File> file = File::find_whole(root_, name);
    versions_.check(name, file);
    return file ? std::optional(file->read(0, file->size())) : std::nullopt;
  }

  std::optional<Bytes> read_from_shard(const std::string& name, const Shape& position,
                                       ReadState& state) const {
    constexpr size_t most_open = 64;
    if (!state.shards.contains(name)) {
      if (state.shards.size() == most_open) state.shards.clear();
      std::optional<File> file = File::find(root_, name);
      versions_.check(name, file);
      const auto opened = file ? std::make_shared<File>(*std::move(file)) : nullptr;
      state.shards[name] = opened ? std::optional(Shard(*sharding_, opened->size(),
                                                        std::bind_front(&File::read, opened)))
                                  : std::nullopt;
    }
    const std::optional<Shard>& shard = state.shards[name];
    return shard ? shard->chunk(position) : std::nullopt;
  }

  // Copies the part of a chunk that lies within the array and the rows that are read.
  void copy_chunk(const Shape& position, const ChunkCache::Chunk& chunk, ReadState& state) const {
    const Decoded source = chunk.value_or(Decoded{metadata_.fill, Shape(position.size())});
    Shape box(position.size());
    int64_t from = 0;
    int64_t to = 0;
    for (size_t i = 0; i < box.size(); ++i) {
      const int64_t start = position[i] * chunk_shape_[i];
      const int64_t low = i == 0 ? state.first_row : 0;
      const int64_t high = i == 0 ? low + state.rows : metadata_.shape[i];
      const int64_t first = std::max(start, low);
      box[i] = std::min(start + chunk_shape_[i], high) - first;
      from += (first - start) * source.strides[i];
      to += (first - low) * state.strides[i];
    }
    if (!chunk && position[0] * chunk_shape_[0] >= state.first_row) ++state.batch.absent_chunks;
    const int64_t item_bytes = metadata_.fill.size();
    copy_box(box, item_bytes, source.items.data() + from * item_bytes, source.strides,
             state.out.data() + to * item_bytes, state.strides);
  }

  Root root_;
  Metadata metadata_;
  const Sharding* sharding_;
  Shape chunk_shape_;  // The unit of decoding: the inner chunk, if `sharding_` is set.
  Shape slab_grid_;
  std::unique_ptr<ChunkCache> cache_;
  mutable ChunkVersions versions_;
};

// The number of an array's chunk or shard files, up to `max_count`.
int64_t count_files(const Metadata& metadata) {
  int64_t count = 1;
  for (const int64_t extent : grid_of(metadata.shape, metadata.chunk_shape)) {
    count = extent > 0 && count > max_count / extent ? max_count : count * extent;
  }
  return count;
}

// Chunks, or shards, are numbered in C order.
std::string numbered_file(const Metadata& metadata, int64_t number) {
  const Shape grid = grid_of(metadata.shape, metadata.chunk_shape);
  Shape position(grid.size());
  for (size_t axis = grid.size(); axis-- > 0; number /= grid[axis])
    position[axis] = number % grid[axis];
  return metadata.file_at(position);
}

}  // namespace
}  // namespace zarr

std::unique_ptr<Array> open_zarr(const Root& root, const std::string& path) {
  return std::make_unique<zarr::ZarrArray>(root, path);
}

std::vector<std::string> sample_zarr_files(const Root& root, const std::string& path,
                                           int64_t most) {
  const zarr::Metadata metadata(root, path);
  const int64_t count = zarr::count_files(metadata);
  std::vector<std::string> names = metadata.files;
  for (int64_t i = 0; i < std::min(count, most); ++i) {
    names.push_back(
        zarr::numbered_file(metadata, count <= most ? i : (count - 1) * i / (most - 1)));
  }
  return names;
}

std::vector<std::string> zarr_files_in_part(const Root& root, const std::string& path, int64_t part,
                                            int64_t parts) {
  const zarr::Metadata metadata(root, path);
  const int64_t count = zarr::count_files(metadata);
  const int64_t length = count / parts + 1;
  std::vector<std::string> names = part == 0 ? metadata.files : std::vector<std::string>();
  for (int64_t i = part * length; i < std::min(count, (part + 1) * length); ++i) {
    names.push_back(zarr::numbered_file(metadata, i));
  }
  return names;
}

}  // namespace glmfeed::producer
