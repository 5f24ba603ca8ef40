// Draws a saved result: a model, a search, a profile or a sweep.
#pragma once

#include "report/speller.hpp"

namespace glmfeed::report {

// Throws an input error that names the file.
std::string result_page(const std::string& path, const Speller& spell);

}  // namespace glmfeed::report
