// Decides how much hashing a run needs in order to see the same bytes throughout, and keeps the
// digests of batches that are read more than once.
#pragma once

#include <unordered_map>

#include "wire/messages.hpp"

namespace glmfeed::trainer {

// What a run does with its data.
enum class DataUse {
  once,
  epochs,  // A stream must start at once, so it compares producers' copies batch by batch.
  passes,
  saved,  // It also saves state, from which a run on the same bytes may go on.
};

class HashPolicy {
 public:
  // Producers that others start may each have a copy of their own. `cache_bytes` is how much is
  // read only once.
  HashPolicy(DataUse use, bool has_copies, int64_t cache_bytes)
      : use_(use), has_copies_(has_copies), cache_bytes_(cache_bytes) {}

  // Takes a manifest as it was described. Returns what must be hashed before any row is read.
  std::vector<wire::FilePart> prepare(data::Manifest& manifest);
  // Takes it once it is indexed, and settles whether its batches are hashed.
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
// Gives the files their `content`, from the digest of each of those parts.
void add_contents(data::Manifest& manifest, const std::vector<wire::FilePart>& parts,
                  const std::vector<wire::PartDigest>& digests);
// Throws if a file of both has other content in the later.
void check_same_files(const data::Manifest& earlier, const data::Manifest& later);

}  // namespace glmfeed::trainer
