#include "producer/storage/digest.hpp"

#include <algorithm>
#include <charconv>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "base/checksum.hpp"
#include "base/error.hpp"
#include "base/parallel.hpp"
#include "data/data_digest.hpp"
#include "producer/formats/zarr/zarr.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

// The smallest files of a data set are hashed whole, up to this total.
constexpr int64_t whole_budget_bytes = 64 * mebibyte;
// The larger files share these budgets. Pieces are few, since each takes a request if it is remote.
constexpr int64_t sample_budget_bytes = 8 * mebibyte;
constexpr int64_t sample_budget_pieces = 64;
constexpr int64_t most_file_pieces = 8;
constexpr int64_t most_array_chunks = 32;

// What a digest samples: from each of `files` files, `pieces` ranges spread evenly from its start
// to its end, or the whole file if they would cover it. Only a Zarr array has several files.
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

  static DigestPlan of(const data::FileEntry& entry) {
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

  [[nodiscard]] bool covers(int64_t file_bytes) const { return file_bytes <= pieces * piece_bytes; }
  [[nodiscard]] std::string text() const {
    return fmt::format("{}x{}x{}", files, pieces, piece_bytes);
  }

  int64_t files = 0;
  int64_t pieces = 0;
  int64_t piece_bytes = 0;
};

// The concatenated digests of a range, 8 MiB at a time.
std::string hash_pieces(const File& file, int64_t begin, int64_t end) {
  constexpr int64_t step = 8 * mebibyte;
  std::string hashes;
  for (; begin < end; begin += step) {
    hashes += digest_of(file.read(begin, std::min(step, end - begin)).text());
  }
  return hashes;
}

// Calls `hash_anew` unless this process has the hash already, under the file's stamp. `what`
// distinguishes the hashes of one file. Thread-safe.
std::string cached_hash(const File& file, const std::string& what,
                        const std::function<std::string()>& hash_anew) {
  constexpr size_t most_hashes = 100'000;  // A producer may stay for any number of runs.
  static std::mutex mutex;
  static std::unordered_map<std::string, std::string> hashes;
  const std::string key = fmt::format("{} {} {}", what, file.stamp(), file.place());
  if (const std::scoped_lock lock(mutex); hashes.contains(key)) return hashes[key];
  std::string hash = digest_of(std::to_string(file.size()) + hash_anew());
  if (file.stamp().empty()) return hash;
  const std::scoped_lock lock(mutex);
  if (hashes.size() == most_hashes) hashes.clear();
  return hashes[key] = hash;
}

std::string hash_of_file(const File& file, const DigestPlan& plan) {
  return cached_hash(file, plan.text(), [&] {
    if (plan.covers(file.size())) return hash_pieces(file, 0, file.size());
    std::string hashes;
    for (int64_t i = 0; i < plan.pieces; ++i) {
      const int64_t begin = (file.size() - plan.piece_bytes) * i / (plan.pieces - 1);
      hashes += digest_of(file.read(begin, plan.piece_bytes).text());
    }
    return hashes;
  });
}

std::string hash_of_part(const File& file, int64_t part, int64_t parts) {
  return cached_hash(file, fmt::format("{}/{}", part, parts), [&] {
    const int64_t bytes = file.size() / parts + 1;
    return hash_pieces(file, part * bytes, std::min(file.size(), (part + 1) * bytes));
  });
}

std::string hash_of_chunks(const Root& root, const std::vector<std::string>& names,
                           const std::function<std::string(const File&)>& hash) {
  std::vector<std::string> hashes(names.size());
  for_each_index(names.size(), threads_for(root, names), [&](size_t i) {
    const std::optional<File> file = File::find(root, names[i]);
    hashes[i] = file ? hash(*file) : "absent";
  });
  return data::join_part_digests(hashes);
}

// A stamp is two digests: one of the copy's size and times, and one of its inode or URL. Some file
// systems renumber inodes now and then, so only the first shows a change.
std::string_view times_in(std::string_view stamp) { return stamp.substr(0, stamp.size() / 2); }
std::string_view place_in(std::string_view stamp) { return stamp.substr(stamp.size() / 2); }

// A Zarr array takes the stamp of its metadata file. That tells one copy from another, but does not
// show whether a chunk has changed.
std::string current_stamp(const std::string& path, bool is_zarr, const Root& root) {
  const File file(root, is_zarr ? sample_zarr_files(root, path, 0).at(0) : path);
  return file.stamp().empty() ? "" : digest_of(file.stamp()) + digest_of(file.place());
}
std::string current_stamp(const data::FileEntry& entry, const Root& root) {
  return current_stamp(entry.path, data::has_chunk_files(entry), root);
}

std::string digest_by(const DigestPlan& plan, const std::string& path, const Root& root) {
  const auto hash = [&](const File& file) { return hash_of_file(file, plan); };
  return fmt::format("{}:{}", plan.text(),
                     plan.files > 1
                         ? hash_of_chunks(root, sample_zarr_files(root, path, plan.files), hash)
                         : hash(File(root, path)));
}

std::string digest_of_part(const data::FileEntry& entry, int64_t part, const Root& root) {
  const int64_t parts = data::count_parts(entry);
  if (const MemoryItem* item = root.in_memory(entry.path)) return memory_digest(*item, part, parts);
  if (!data::has_chunk_files(entry)) return hash_of_part(File(root, entry.path), part, parts);
  return hash_of_chunks(root, zarr_files_in_part(root, entry.path, part, parts),
                        [](const File& file) { return hash_of_part(file, 0, 1); });
}

std::string content_of(const data::FileEntry& entry, const Root& root) {
  std::vector<std::string> digests(data::count_parts(entry));
  for (int64_t part = 0; part < std::ssize(digests); ++part) {
    root.throw_if_stopped();
    digests[part] = digest_of_part(entry, part, root);
  }
  return data::join_part_digests(digests);
}

void add_digest(data::FileEntry& entry, const DigestPlan& plan, const Root& root) {
  if (const MemoryItem* item = root.in_memory(entry.path)) {
    entry.digest = sampled_digest_of(*item);
    entry.is_sampled = is_sampled(*item);
    return;
  }
  // The stamp is taken first, so that it cannot be newer than what was hashed.
  entry.stamp = current_stamp(entry.path, plan.files > 1, root);
  entry.digest = digest_by(plan, entry.path, root);
  entry.is_sampled = data::has_chunk_files(entry) || !plan.covers(entry.bytes);
}

}  // namespace

void add_digests(data::Manifest& manifest, const Root& root) {
  // A file may serve in several roles.
  std::unordered_map<std::string, const data::FileEntry*> firsts;
  std::vector<data::FileEntry*> entries;
  for (data::FileEntry* entry : data::all_files(manifest)) {
    if (firsts.try_emplace(entry->path, entry).second) entries.push_back(entry);
  }
  std::ranges::stable_sort(entries, {}, &data::FileEntry::bytes);
  std::vector<std::string> paths;
  std::vector<bool> is_whole;
  int64_t whole_bytes = 0;
  for (const data::FileEntry* entry : entries) {
    paths.push_back(entry->path);
    is_whole.push_back(entry->chunk_rows == 0 && whole_bytes + entry->bytes <= whole_budget_bytes);
    if (is_whole.back()) whole_bytes += entry->bytes;
  }
  // Each producer reads the samples too, so a cube, which is to be read once, gets few of them.
  const int64_t sampled = std::max<int64_t>(manifest.cube ? 32 : 0,
                                            std::count(is_whole.begin(), is_whole.end(), false));
  for_each_index(entries.size(), threads_for(root, paths), [&](size_t i) {
    const DigestPlan plan = is_whole[i]
                                ? DigestPlan::of_whole_file()
                                : DigestPlan::of_one_among(sampled, entries[i]->chunk_rows > 0);
    add_digest(*entries[i], plan, root);
  });
  for (data::FileEntry* entry : data::all_files(manifest)) {
    const data::FileEntry first = *firsts.at(entry->path);
    entry->digest = first.digest;
    entry->is_sampled = first.is_sampled;
    entry->stamp = first.stamp;
  }
  // A recording's checksum covers all that is read from these files, which may be little beside
  // their raw traces.
  for (data::FileEntry& entry : manifest.files) entry.is_sampled &= manifest.format != "spikes";
}

wire::PartDigest hash_part(const data::FileEntry& entry, int64_t part, const Root& root) {
  if (root.in_memory(entry.path) != nullptr) return {digest_of_part(entry, part, root)};
  check_digest(entry, root);
  const std::string stamp = current_stamp(entry, root);
  return {digest_of_part(entry, part, root), stamp};
}

void check_digest(const data::FileEntry& entry, const Root& root) {
  // Data in memory has only one copy.
  if (root.in_memory(entry.path) != nullptr || entry.digest.empty()) return;
  const DigestPlan plan = DigestPlan::of(entry);
  const std::string stamp = current_stamp(entry, root);
  const bool is_same_copy = !stamp.empty() && stamp == entry.stamp;
  if (is_same_copy && !data::has_chunk_files(entry)) return;
  // All producers read a URL from the same server, and the batches' digests show if it changes.
  const bool is_settled =
      is_same_copy || !entry.is_sampled || (stamp.empty() && is_url(entry.path));
  if (digest_by(plan, entry.path, root) != entry.digest ||
      (!is_settled && !entry.content.empty() && content_of(entry, root) != entry.content)) {
    throw input_error(
        "{}: the content is not what the run began with: it changed, or producers see different "
        "data",
        entry.path);
  }
  if (is_settled || !entry.content.empty() || entry.stamp.empty()) return;
  if (times_in(stamp) == times_in(entry.stamp)) return;
  // A writer can put the time of modification back, so only the time of change shows every write.
  // Without a hash of every byte, nothing tells such a write from chmod.
  throw input_error(
      "{}: the file changed during the run, or chmod, chown or a new hard link made it look so; "
      "leave it alone until the run ends, or give a fit [[checkpoint]], which hashes every byte "
      "and can tell these apart",
      entry.path);
}

void check_not_rewritten(const data::FileEntry& entry, const Root& root) {
  if (entry.stamp.empty() || root.url_of(entry.path) || !root.has(entry.path)) return;
  if (place_in(current_stamp(entry, root)) == place_in(entry.stamp)) check_digest(entry, root);
}

}  // namespace glmfeed::producer
