// Turns a DataSpec into the data set and the feed that it describes, with the checks that need
// several fields. Each spec must have been completed.
#pragma once

#include "api/specs.hpp"
#include "design/formula.hpp"
#include "trainer/feed/feed.hpp"

namespace glmfeed::api {

enum class Transport { automatic, tcp, ipc, shm };

constexpr std::array<std::string_view, 4> names_of(Transport /*tag*/) {
  return {"auto", "tcp", "ipc", "shm"};
}

constexpr std::string_view usual_basis = "raised-cosine-log:5";

struct FeedPlan {
  data::Dataset dataset;
  trainer::FeedOptions options{.cache_bytes = 0};  // OpenFeed adds what the spec settles.
  Seconds delay = 0;                               // Of local producers, for each batch.
};

inline bool names_offsets(const DataSpec& spec) {
  return !spec.offset.value_or("").empty() || !spec.exposure.value_or("").empty();
}

// With `as_arrays`, a recording may be counts alone, and then needs no history.
data::Dataset dataset_of(const DataSpec& spec, bool as_arrays = false);

// For a fitted model, which settles the design. Throws at a field that contradicts it.
data::Dataset dataset_of(const DataSpec& spec, const std::optional<data::SpikeOptions>& fitted);

// Gives the data set a formula, and returns it parsed. Throws if it is malformed, or if another
// field names the features or the target too.
design::Formula add_formula(const std::string& text, data::Dataset& dataset);

// Unless the spec asks for patches they are only implied, and the manifest shows if they apply.
data::PatchOptions patches_of(const PatchSpec& spec, const DataSpec& data, data::Shuffling shuffle);
// Throws if the spec bounds the memory of patches, and the data has turned out to have none.
void check_patch_memory(const PatchSpec& spec, const data::Manifest& manifest);

}  // namespace glmfeed::api
