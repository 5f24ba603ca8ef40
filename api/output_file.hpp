// Opens, writes and checks the files that a command writes.
#pragma once

#include <filesystem>
#include <memory>

#include "api/specs.hpp"
#include "base/atomic_file.hpp"
#include "base/text.hpp"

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

// Throws if both name one file.
inline void protect_input(const std::string& input, const std::string& output) {
  if (std::error_code absent; std::filesystem::equivalent(input, output, absent))
    throw input_error("{}: this is one of the input files, and would be replaced", output);
}

// Whether an output's name ends in `ending`, rather than in .csv, which a device takes too.
inline bool is_other_than_csv(const std::string& path, std::string_view ending) {
  if (lower_case(path).ends_with(ending)) return true;
  if (lower_case(path).ends_with(".csv") || path.starts_with("/dev/")) return false;
  throw input_error("[[output={}]]: the name must end in .csv or {}", path, ending);
}

}  // namespace glmfeed::api
