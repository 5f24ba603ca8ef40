#include "trainer/backend/device/gpu.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

namespace glmfeed {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view module_name = "libglmfeed_cuda.so";

// Beside the program in a build folder or a bundle, and in its own folder once installed.
fs::path find_module() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& place : {folder, folder / GLMFEED_MODULE_FOLDER}) {
    if (fs::exists(place / module_name)) return place / module_name;
  }
  throw run_error("this build has no CUDA module ({}); build it where nvcc 12 or later is found",
                  module_name);
}

fs::path module_path() {
  if (const char* given = ::secure_getenv("GLMFEED_CUDA_MODULE")) return given;
  // The driver is looked for first, since loading cuBLAS takes a good part of a second.
  if (::dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw NoGpu("no NVIDIA driver is installed (libcuda.so.1 is not found)");
  }
  return find_module();
}

}  // namespace

Gpu Gpu::open() {
  const fs::path path = module_path();
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, "glmfeed_cuda_module");
  if (entry == nullptr) throw run_error("the CUDA module cannot be loaded: {}", ::dlerror());
  const CudaModule* module = reinterpret_cast<decltype(&glmfeed_cuda_module)>(entry)();
  if (std::string_view(module->version) != GLMFEED_VERSION) {
    throw run_error("{} belongs to glmfeed {}, and this is {}", path.string(), module->version,
                    GLMFEED_VERSION);
  }
  return {module, module->find_card()};
}

}  // namespace glmfeed
