#include "base/random_bits.hpp"

#include <fmt/format.h>

#include <random>

namespace glmfeed {

std::string unique_name() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}", device(), device());
}

}  // namespace glmfeed
