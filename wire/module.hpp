// Finds and loads the optional modules, whose large libraries only some runs need.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace glmfeed {

// It looks from the program, or the Python extension, that holds this code.
std::optional<std::string> find_module(std::string_view file_name);

// The address of a function in a module, which stays loaded. `what` names it in an error.
void* load_entry(const std::string& path, const char* entry, std::string_view what);

// Throws unless a module has the version of this program.
void check_module_version(const std::string& path, std::string_view version);

}  // namespace glmfeed
