#include "producer/digest.hpp"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <unordered_map>

#include "producer/file.hpp"
#include "producer/zarr/zarr.hpp"
#include "wire/checksum.hpp"
#include "wire/error.hpp"
#include "wire/parallel.hpp"

namespace glmfeed {
namespace {

// The smallest files of a data set are hashed whole, up to this in all.
constexpr int64_t whole_budget_bytes = 64 * mebibyte;
// The others share these. A piece of a remote file is a request, so they are few.
constexpr int64_t sample_budget_bytes = 8 * mebibyte;
constexpr int64_t sample_budget_pieces = 64;
constexpr int64_t most_file_pieces = 8;
constexpr int64_t most_array_chunks = 32;

// Of each of a number of files: all of it if the pieces would cover it, and else the pieces, spread
// evenly from its start to its end. Only a Zarr array has more files than one.
struct DigestPlan {
  static DigestPlan of_whole_file() { return {1, 2, whole_budget_bytes / 2}; }

  static DigestPlan of_one_among(int64_t count, bool is_zarr) {
    const int64_t share = sample_budget_pieces / count;
    const int64_t files = is_zarr ? std::clamp<int64_t>(share, 2, most_array_chunks) : 1;
    const int64_t pieces = is_zarr ? 2 : std::clamp<int64_t>(share, 2, most_file_pieces);
    return {
        files, pieces,
        std::clamp(sample_budget_bytes / (count * files * pieces), 4 * kibibyte, 256 * kibibyte)};
  }

  static DigestPlan of(const FileEntry& entry) {
    std::array<int64_t, 3> numbers{};
    const char* at = entry.digest.data();
    const char* const end = at + entry.digest.size();
    for (int64_t& number : numbers) {
      at = std::from_chars(at, end, number).ptr;
      if (at != end) ++at;
    }
    const auto [files, pieces, bytes] = numbers;
    if (files < 1 || files > most_array_chunks || pieces < 2 || pieces > most_file_pieces ||
        bytes < 1 || bytes > whole_budget_bytes) {
      throw run_error("{}: the manifest's digest is of an unknown kind", entry.path);
    }
    return {files, pieces, bytes};
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("{}x{}x{}", files, pieces, piece_bytes);
  }

  int64_t files = 0;
  int64_t pieces = 0;
  int64_t piece_bytes = 0;
};

// What this process has hashed, by the stamps of the files. Thread-safe.
class HashMemory {
 public:
  static HashMemory& of_process() {
    static HashMemory memory;
    return memory;
  }

  std::optional<std::string> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = hashes_.find(key);
    return found == hashes_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(const std::string& key, const std::string& hash) {
    constexpr size_t most_hashes = 100'000;  // A producer may stay for any number of runs.
    const std::scoped_lock lock(mutex_);
    if (hashes_.size() == most_hashes) hashes_.clear();
    hashes_[key] = hash;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::string> hashes_;
};

std::string hash_of_file(const File& file, const DigestPlan& plan) {
  const std::string key = fmt::format("{} {}", plan.text(), file.stamp());
  if (auto known = HashMemory::of_process().find(key)) return std::move(*known);
  std::string hashes = std::to_string(file.size());
  const auto add = [&](int64_t begin, int64_t size) {
    hashes += digest_of(file.read(begin, size).text());
  };
  if (file.size() <= plan.pieces * plan.piece_bytes) {
    constexpr int64_t step = 8 * mebibyte;
    for (int64_t begin = 0; begin < file.size(); begin += step) add(begin, step);
  } else {
    const int64_t last = file.size() - plan.piece_bytes;
    for (int64_t i = 0; i < plan.pieces; ++i) {
      add(last * i / (plan.pieces - 1), plan.piece_bytes);
    }
  }
  std::string hash = digest_of(hashes);
  if (!file.stamp().empty()) HashMemory::of_process().add(key, hash);
  return hash;
}

std::string hash_of_zarr(const Root& root, const std::string& path, const DigestPlan& plan) {
  const std::vector<std::string> names = sample_zarr_files(root, path, plan.files);
  std::vector<std::string> hashes(names.size());
  for_each_index(names.size(), threads_for(root, names), [&](size_t i) {
    const std::optional<File> file = File::find(root, names[i]);
    hashes[i] = file ? hash_of_file(*file, plan) : "absent";
  });
  std::string all;
  for (const std::string& hash : hashes) all += hash;
  return digest_of(all);
}

std::string digest_by(const DigestPlan& plan, const std::string& path, const Root& root) {
  if (const MemoryItem* item = root.in_memory(path)) return digest_of(*item);
  return fmt::format(
      "{}:{}", plan.text(),
      plan.files > 1 ? hash_of_zarr(root, path, plan) : hash_of_file(File(root, path), plan));
}

}  // namespace

void add_digests(Manifest& manifest, const Root& root) {
  const std::array lists{&manifest.files, &manifest.label_files, &manifest.other_files};
  std::unordered_map<std::string, std::string> digests;  // A file may serve in several roles.
  std::vector<const FileEntry*> entries;
  for (const auto* files : lists) {
    for (const FileEntry& entry : *files) {
      if (digests.try_emplace(entry.path).second) entries.push_back(&entry);
    }
  }
  std::ranges::stable_sort(entries, {}, &FileEntry::bytes);
  std::vector<std::string> paths;
  std::vector<bool> is_whole;
  int64_t whole_bytes = 0;
  for (const FileEntry* entry : entries) {
    paths.push_back(entry->path);
    is_whole.push_back(entry->chunk_rows == 0 && whole_bytes + entry->bytes <= whole_budget_bytes);
    if (is_whole.back()) whole_bytes += entry->bytes;
  }
  const int64_t sampled = std::count(is_whole.begin(), is_whole.end(), false);
  for_each_index(entries.size(), threads_for(root, paths), [&](size_t i) {
    const bool is_zarr = entries[i]->chunk_rows > 0;
    digests.at(paths[i]) = digest_by(
        is_whole[i] ? DigestPlan::of_whole_file() : DigestPlan::of_one_among(sampled, is_zarr),
        paths[i], root);
  });
  for (auto* files : lists) {
    for (FileEntry& entry : *files) entry.digest = digests.at(entry.path);
  }
}

void check_digest(const FileEntry& entry, const Root& root) {
  if (root.in_memory(entry.path) != nullptr) return;  // No other producer can have read it.
  if (entry.digest.empty() || digest_by(DigestPlan::of(entry), entry.path, root) == entry.digest) {
    return;
  }
  throw input_error(
      "{}: the content is not what the run began with: it changed, or producers see different data",
      entry.path);
}

}  // namespace glmfeed
