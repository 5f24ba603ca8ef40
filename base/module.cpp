#include "base/module.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/error.hpp"

namespace glmfeed {
namespace {

// The loader has no name for the main program, and dladdr would give argv[0] instead.
std::filesystem::path own_binary() {
  Dl_info info{};
  link_map* map = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_binary), &info, reinterpret_cast<void**>(&map),
            RTLD_DL_LINKMAP);
  const bool is_library = map != nullptr && map->l_name[0] != '\0';
  return is_library ? map->l_name : std::filesystem::read_symlink("/proc/self/exe");
}

}  // namespace

// A module lies beside the program in a build folder or a bundle, and in its own folder once
// installed, which lies beside the library. A Python package keeps the program in bin/, which in a
// build folder holds a link.
std::optional<std::string> find_module(std::string_view file_name) {
  namespace fs = std::filesystem;
  const fs::path own = own_binary();
  std::error_code ignored;
  for (const fs::path& program : {own, fs::canonical(own.parent_path() / "bin/glmfeed", ignored)}) {
    if (program.empty()) continue;
    const fs::path folder = program.parent_path();
    for (const fs::path& place : {folder, folder / GLMFEED_MODULE_FOLDER, folder / "glmfeed"}) {
      if (fs::exists(place / file_name, ignored)) return (place / file_name).string();
    }
  }
  return std::nullopt;
}

void check_module_version(const std::string& path, std::string_view version) {
  if (version == GLMFEED_VERSION) return;
  throw run_error("{} belongs to glmfeed {}, and this is {}", path, version, GLMFEED_VERSION);
}

}  // namespace glmfeed
