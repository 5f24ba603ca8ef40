#include "trainer/backend/device/gpu.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "wire/module.hpp"

namespace glmfeed {
namespace {

constexpr std::string_view module_name = "libglmfeed_cuda.so";

std::string module_path() {
  if (const char* given = ::secure_getenv("GLMFEED_CUDA_MODULE")) return given;
  // The driver is looked for first, since loading cuBLAS takes a good part of a second.
  if (::dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw NoGpu("no NVIDIA driver is installed (libcuda.so.1 is not found)");
  }
  if (const auto path = find_module(module_name)) return *path;
  throw run_error("this build has no CUDA module ({}); build it where nvcc 12 or later is found",
                  module_name);
}

}  // namespace

Gpu Gpu::open() {
  const std::string path = module_path();
  void* entry = load_entry(path, "glmfeed_cuda_module", "CUDA");
  const CudaModule* module = reinterpret_cast<decltype(&glmfeed_cuda_module)>(entry)();
  check_module_version(path, module->version);
  return {module, module->find_card()};
}

}  // namespace glmfeed
