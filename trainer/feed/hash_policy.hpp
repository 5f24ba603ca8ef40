// Decides how much hashing a run needs in order to see the same bytes throughout, and keeps the
// digests of batches that are read more than once.
#pragma once

#include <unordered_map>

#include "wire/messages.hpp"

namespace glmfeed::trainer {

// What a run does with its data.
enum class DataUse {
  once,
  epochs,  // A stream, which must start at once, so producers' copies are compared batch by batch.
  passes,
  saved,  // Several passes with checkpoints, from which a run on the same bytes may resume.
};

class HashPolicy {
 public:
  // `has_copies`: producers are started by others, so each may read its own copy of the data.
  // `cache_bytes` is how much of the data is read only once.
  HashPolicy(DataUse use, bool has_copies, int64_t cache_bytes)
      : use_(use), has_copies_(has_copies), cache_bytes_(cache_bytes) {}

  // Takes the manifest as first described. Returns the parts to hash before any row is read.
  std::vector<wire::FilePart> prepare(data::Manifest& manifest);
  // Takes the manifest after indexing, and sets its `hashes_batches`.
  void complete(data::Manifest& manifest) const;
  // Throws if a whole batch had another digest before.
  void check_batch(const data::Catalog& catalog, int64_t batch, const std::string& digest);

 private:
  DataUse use_;
  bool has_copies_;
  int64_t cache_bytes_;
  std::unordered_map<int64_t, std::string> batch_digests_;
};

// The parts of all sampled files that lack their `content`.
std::vector<wire::FilePart> unhashed_parts(const data::Manifest& manifest);
// Sets the files' `content` from the digest of each of the `parts`.
void add_contents(data::Manifest& manifest, const std::vector<wire::FilePart>& parts,
                  const std::vector<wire::PartDigest>& digests);
// Throws unless both manifests have files of the same content.
void check_same_files(const data::Manifest& earlier, const data::Manifest& later);

}  // namespace glmfeed::trainer
