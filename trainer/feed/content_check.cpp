#include "trainer/feed/content_check.hpp"

#include <algorithm>

#include "wire/data_digest.hpp"

namespace glmfeed {
namespace {

// Every producer reads a URL, or its own function, rather than a copy.
bool may_be_copied(const FileEntry& entry, const Manifest& manifest) {
  return entry.path.find("://") == std::string::npos && manifest.format != "external";
}

}  // namespace

std::vector<FilePart> ContentCheck::prepare(Manifest& manifest) {
  batch_digests_.clear();
  const std::vector<FileEntry*> entries = all_files(manifest);
  for (FileEntry* entry : entries) {
    if (has_copies_ && may_be_copied(*entry, manifest) && entry->is_sampled) entry->stamp.clear();
  }
  std::vector<FilePart> parts = unhashed_parts(manifest);
  std::erase_if(parts, [&](const FilePart& part) {
    const bool compares_copies = has_copies_ && may_be_copied(*entries[part.file], manifest);
    return use_ < DataUse::passes || (use_ == DataUse::passes && !compares_copies);
  });
  return parts;
}

// A stamp shows any change to a file. Zarr chunks, functions and some web servers have none.
void ContentCheck::complete(Manifest& manifest) const {
  const auto is_unstamped = [&](const FileEntry* entry) {
    const bool is_hashed_copy = !entry->content.empty() && may_be_copied(*entry, manifest);
    return entry->is_sampled &&
           (has_chunk_files(*entry) || (entry->stamp.empty() && !is_hashed_copy));
  };
  const bool compares = use_ >= DataUse::passes || (use_ == DataUse::epochs && has_copies_);
  // The size of sparse rows is an estimate.
  manifest.hashes_batches = compares && manifest.bytes() > cache_bytes_ / 2 &&
                            std::ranges::any_of(all_files(manifest), is_unstamped);
}

void ContentCheck::check_batch(const Catalog& catalog, int64_t batch, const std::string& digest) {
  if (digest.empty() || batch_digests_.try_emplace(batch, digest).first->second == digest) return;
  throw input_error(
      "{}: batch {} is not what it was in an earlier pass: the data changed, or producers see "
      "different data",
      catalog.manifest().files[catalog.place(batch).file].path, batch);
}

std::vector<FilePart> unhashed_parts(const Manifest& manifest) {
  std::vector<FilePart> parts;
  for (int64_t file = 0; const FileEntry* entry : all_files(manifest)) {
    const int64_t count = entry->is_sampled && entry->content.empty() ? count_parts(*entry) : 0;
    for (int64_t part = 0; part < count; ++part) parts.push_back({file, part});
    ++file;
  }
  return parts;
}

// If several copies were hashed, none is known to be whole what the digests say. Each producer then
// checks its own.
void add_contents(Manifest& manifest, const std::vector<FilePart>& parts,
                  const std::vector<PartDigest>& digests) {
  const std::vector<FileEntry*> entries = all_files(manifest);
  for (size_t i = 0; i < parts.size();) {
    FileEntry& entry = *entries[parts[i].file];
    entry.stamp = digests[i].stamp;
    std::vector<std::string> own;
    for (const size_t end = i + count_parts(entry); i < end; ++i) {
      own.push_back(digests[i].digest);
      if (digests[i].stamp != entry.stamp) entry.stamp.clear();
    }
    entry.content = join_part_digests(own);
  }
}

void check_same_files(const Manifest& earlier, const Manifest& later) {
  const auto is_same = [](const FileEntry* a, const FileEntry* b) {
    return a->digest == b->digest && a->content == b->content;
  };
  if (std::ranges::equal(all_files(earlier), all_files(later), is_same)) return;
  throw input_error("{}: the data changed during the run", later.files[0].path);
}

}  // namespace glmfeed
