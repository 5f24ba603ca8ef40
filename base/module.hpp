// Finds and loads the optional modules, whose large libraries only some runs need.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace glmfeed {

// Searches relative to the binary that holds this code: the program or the Python extension.
std::optional<std::string> find_module(std::string_view file_name);

// The address of a function in a module, which stays loaded. `what` names it in an error.
template <class Function>
Function* load_entry(const std::string& path, const char* entry, std::string_view what) try {
  return SharedLibrary(path).find<Function>(entry);
} catch (const Error& error) {
  throw run_error("the {} module cannot be loaded: {}", what, error.what());
}

// Throws unless a module has the version of this program.
void check_module_version(const std::string& path, std::string_view version);

}  // namespace glmfeed
