// Decides how much hashing a run needs in order to see the same bytes throughout.
#pragma once

#include "trainer/feed/options.hpp"

namespace glmfeed::trainer {

// Takes the manifest as first described. Returns the parts to hash before any row is read.
std::vector<wire::FilePart> prepare_hashing(data::Manifest& manifest, const FeedOptions& options);
// Takes the manifest after indexing. `cache_bytes` is how much of the data is read only once.
bool must_hash_batches(const data::Manifest& manifest, const FeedOptions& options,
                       int64_t cache_bytes);

// The parts of all sampled files that lack their `content`.
std::vector<wire::FilePart> unhashed_parts(const data::Manifest& manifest);
// Sets the files' `content` from the digest of each of the `parts`.
void add_contents(data::Manifest& manifest, const std::vector<wire::FilePart>& parts,
                  const std::vector<wire::PartDigest>& digests);
// Throws unless both manifests have files of the same content.
void check_same_files(const data::Manifest& earlier, const data::Manifest& later);

}  // namespace glmfeed::trainer
