#include "base/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace glmfeed {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw run_error("{}", ::dlerror());
}

std::optional<SharedLibrary> SharedLibrary::if_loaded(const std::string& name) {
  void* handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle == nullptr ? std::nullopt : std::optional(SharedLibrary(handle));
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = ::dlsym(handle_, name);
  if (address == nullptr) throw run_error("{}", ::dlerror());
  return address;
}

}  // namespace glmfeed
