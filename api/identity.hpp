// What tells one fit or search from another. Checkpoints and searches save their fields as flags,
// --name=value. These are compared through the table, so 0.1 and 1e-1 are the same value, and so
// are a default and its absence.
#pragma once

#include "api/field.hpp"

namespace glmfeed::api {

// The fields that are given and have some effect, sorted by name.
Texts saved_flags(const FieldList& fields);

// Throws at a flag that `saved_flags` would not write.
TuneSpec read_saved_flags(const Texts& flags);

// A mention of the first field that has this effect and differs, other than the `ignored` one.
Text first_difference(const Texts& a, const Texts& b, Effect effect, std::string_view ignored = {});

}  // namespace glmfeed::api
