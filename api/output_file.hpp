// Opens, writes and checks the files that a command writes.
#pragma once

#include <filesystem>
#include <memory>

#include "api/specs.hpp"
#include "base/atomic_file.hpp"
#include "base/error.hpp"

namespace glmfeed::api {

// Null if there is no path.
inline std::unique_ptr<AtomicFile> open_output(const Text& path) {
  return path ? std::make_unique<AtomicFile>(*path) : nullptr;
}

inline void write_file(const std::string& path, std::string_view content,
                       std::string_view field = "[[output]]") {
  AtomicFile file(path, field);
  file.write(content);
  file.commit();
}

inline bool have_same_target(const AtomicFile& a, const AtomicFile& b) {
  return !a.target().empty() && a.target() == b.target();
}

// Throws if both name one file.
inline void protect_input(const std::string& input, const std::string& output) {
  if (std::error_code absent; std::filesystem::equivalent(input, output, absent))
    throw input_error("{}: this is one of the input files, and would be replaced", output);
}

}  // namespace glmfeed::api
