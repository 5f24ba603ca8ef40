// Draws random targets from each family, as pure functions of a seed and a row number.
#pragma once

#include <cstdint>
#include <string_view>

namespace glmfeed::producer {

double random_normal(uint64_t seed, uint64_t counter);

using Draw = double (*)(double eta, uint64_t seed, uint64_t row);

// The draw for a family with its default link. Null for an unknown family.
Draw draw_of(std::string_view family);

}  // namespace glmfeed::producer
