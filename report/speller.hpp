// Spells the fields that a text mentions, where that cannot wait until the whole report is made.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace glmfeed::report {

using Speller = std::function<std::string(std::string_view)>;

}  // namespace glmfeed::report
