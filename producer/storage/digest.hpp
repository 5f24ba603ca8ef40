// Digests of the files of a data set, by which producers and checkpoints tell other data.
#pragma once

#include "producer/storage/root.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

// Gives each file and Zarr array the stamp of this copy, and a digest that depends only on content,
// wherever that is stored. That is quick, since large ones are only sampled. A digest starts with
// how it was sampled, so that it can be checked by itself.
void add_digests(data::Manifest& manifest, const Root& root);

// Of every byte in that part of a sampled file or array.
wire::PartDigest hash_part(const data::FileEntry& entry, int64_t part, const Root& root);

// Throws unless the file or array under this root is the entry's. A copy with another stamp is
// hashed, all of it if the entry has its `content`.
void check_digest(const data::FileEntry& entry, const Root& root);

// Throws if a local file was written to since it got the entry's stamp, which changes the batches
// that map it. Replacing or removing the file does not.
void check_not_rewritten(const data::FileEntry& entry, const Root& root);

}  // namespace glmfeed::producer
