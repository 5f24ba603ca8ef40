// What a program that embeds the commands puts in the place of the process's own.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>

namespace glmfeed::producer {
struct Memory;
}

namespace glmfeed::cli {

// A status replaces the one before it, and an empty one removes it.
enum class Channel { output, status, info, warning, error };

constexpr std::array<std::string_view, 5> names_of(Channel /*tag*/) {
  return {"output", "status", "info", "warning", "error"};
}

// Each part may be empty. Neither function throws, and a producer may show on any thread.
struct Host {
  std::string program;  // That runs local producers.
  std::shared_ptr<const producer::Memory> memory;
  std::function<void(Channel, const std::string&)> show;
  std::function<bool()> goes_on;  // False acts as Ctrl-C does.
};

}  // namespace glmfeed::cli
