#include "base/random_bits.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <random>

namespace glmfeed {

double random_normal(uint64_t seed, uint64_t counter) {
  return std::sqrt(-2 * std::log(random_uniform(seed, 2 * counter))) *
         std::cos(2 * std::numbers::pi * random_uniform(seed, 2 * counter + 1));
}

std::string unique_name() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}", device(), device());
}

}  // namespace glmfeed
