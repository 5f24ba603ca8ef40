// A shared library that is loaded at run time, and stays loaded.
#pragma once

#include <dlfcn.h>

#include <optional>
#include <string>

#include "base/error.hpp"

namespace glmfeed {

class SharedLibrary {
 public:
  // `name` is a path, or a file name for the loader to look up. Throws the loader's error.
  explicit SharedLibrary(const std::string& name)
      : handle_(checked(::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL))) {}

  // Returns the library only if the process has already loaded it.
  static std::optional<SharedLibrary> if_loaded(const std::string& name) {
    void* handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    return handle == nullptr ? std::nullopt : std::optional(SharedLibrary(handle));
  }

  // Throws if the library lacks the symbol.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(checked(::dlsym(handle_, name)));
  }
  // Calls a function that returns a status. The arguments must have its exact types.
  int call(const char* name, auto... arguments) const {
    return find<int(decltype(arguments)...)>(name)(arguments...);
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  static void* checked(void* result) {
    if (result == nullptr) throw run_error("{}", ::dlerror());
    return result;
  }

  void* handle_;
};

}  // namespace glmfeed
