#include "trainer/feed/hash_policy.hpp"

#include <algorithm>

#include "data/data_digest.hpp"

namespace glmfeed::trainer {
namespace {

// Producers all read the same URL, or call their own function. Only local files can be copies.
bool may_be_copied(const data::FileEntry& entry, const data::Manifest& manifest) {
  return entry.path.find("://") == std::string::npos && manifest.format != "external";
}

}  // namespace

std::vector<wire::FilePart> prepare_hashing(data::Manifest& manifest, const FeedOptions& options) {
  const std::vector<data::FileEntry*> entries = data::all_files(manifest);
  for (data::FileEntry* entry : entries) {
    if (options.remote && may_be_copied(*entry, manifest) && entry->is_sampled)
      entry->stamp.clear();
  }
  std::vector<wire::FilePart> parts = unhashed_parts(manifest);
  std::erase_if(parts, [&](const wire::FilePart& part) {
    const bool compares_copies = options.remote && may_be_copied(*entries[part.file], manifest);
    return options.use < DataUse::passes || (options.use == DataUse::passes && !compares_copies);
  });
  return parts;
}

// A stamp shows any change to a file. Zarr chunks, functions and some web servers have none.
bool must_hash_batches(const data::Manifest& manifest, const FeedOptions& options,
                       int64_t cache_bytes) {
  const auto is_unstamped = [&](const data::FileEntry* entry) {
    const bool is_hashed_copy = !entry->content.empty() && may_be_copied(*entry, manifest);
    return entry->is_sampled &&
           (data::has_chunk_files(*entry) || (entry->stamp.empty() && !is_hashed_copy));
  };
  const bool compares =
      options.use >= DataUse::passes || (options.use == DataUse::epochs && options.remote);
  // The size of sparse rows is an estimate.
  return compares && manifest.bytes() > cache_bytes / 2 &&
         std::ranges::any_of(data::all_files(manifest), is_unstamped);
}

std::vector<wire::FilePart> unhashed_parts(const data::Manifest& manifest) {
  std::vector<wire::FilePart> parts;
  for (int64_t file = 0; const data::FileEntry* entry : data::all_files(manifest)) {
    const int64_t count =
        entry->is_sampled && entry->content.empty() ? data::count_parts(*entry) : 0;
    for (int64_t part = 0; part < count; ++part) parts.push_back({file, part});
    ++file;
  }
  return parts;
}

// If the parts of a file were hashed from different copies, no one copy is known to match all the
// digests. The stamp is then cleared, so that each producer checks its own copy.
void add_contents(data::Manifest& manifest, const std::vector<wire::FilePart>& parts,
                  const std::vector<wire::PartDigest>& digests) {
  const std::vector<data::FileEntry*> entries = data::all_files(manifest);
  for (size_t i = 0; i < parts.size();) {
    data::FileEntry& entry = *entries[parts[i].file];
    entry.stamp = digests[i].stamp;
    std::vector<std::string> own;
    for (const size_t end = i + data::count_parts(entry); i < end; ++i) {
      own.push_back(digests[i].digest);
      if (digests[i].stamp != entry.stamp) entry.stamp.clear();
    }
    entry.content = data::join_part_digests(own);
  }
}

void check_same_files(const data::Manifest& earlier, const data::Manifest& later) {
  const auto is_same = [](const data::FileEntry* a, const data::FileEntry* b) {
    return a->digest == b->digest && a->content == b->content;
  };
  if (std::ranges::equal(data::all_files(earlier), data::all_files(later), is_same)) return;
  throw input_error("{}: the data changed during the run", later.files[0].path);
}

}  // namespace glmfeed::trainer
