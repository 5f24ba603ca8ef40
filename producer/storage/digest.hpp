// Digests of a data set's files, by which producers and checkpoints detect different data.
#pragma once

#include "producer/storage/root.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

// Gives each file and Zarr array a stamp, which identifies this copy, and a digest, which depends
// only on the content. This is quick, since large files are only sampled. A digest starts with its
// sampling plan, so that it can be checked on its own.
void add_digests(data::Manifest& manifest, const Root& root);

// Hashes every byte in one part of a sampled file or array.
wire::PartDigest hash_part(const data::FileEntry& entry, int64_t part, const Root& root);

// Throws unless the file or array under this root matches the entry. A copy with another stamp is
// hashed, and in full if the entry has its `content`.
void check_digest(const data::FileEntry& entry, const Root& root);

// Throws if a local file was written to since it got the entry's stamp, since that changes the
// batches that map it. Replacing or removing the file does not change them.
void check_not_rewritten(const data::FileEntry& entry, const Root& root);

}  // namespace glmfeed::producer
