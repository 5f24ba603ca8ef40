// Spells the fields that a message mentions, before the message leaves the library.
#pragma once

#include "api/glmfeed.hpp"
#include "base/error.hpp"
#include "base/field_mentions.hpp"

namespace glmfeed::api {

// What is no field in the table stays as it is, such as the [[1]] in a column's name.
std::string spelled(std::string_view message, Spelling spelling);

inline Speller speller(Spelling spelling) {
  return [=](std::string_view message) { return spelled(message, spelling); };
}

// Runs `work`, and throws its errors as the public header has them.
template <class Work>
auto with_public_errors(Spelling spelling, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.fault() == Fault::input) throw InputError(spelled(error.what(), spelling));
    throw RunError(spelled(error.what(), spelling));
  }
}

}  // namespace glmfeed::api
