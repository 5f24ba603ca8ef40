// A shared library that is loaded at run time, and stays loaded.
#pragma once

#include <optional>
#include <string>

namespace glmfeed {

class SharedLibrary {
 public:
  // `name` is a path, or a file name for the loader to look up. Throws the loader's error.
  explicit SharedLibrary(const std::string& name);
  // Returns the library only if the process has already loaded it.
  static std::optional<SharedLibrary> if_loaded(const std::string& name);

  // Throws if the library lacks the symbol.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* address_of(const char* name) const;

  void* handle_;
};

}  // namespace glmfeed
