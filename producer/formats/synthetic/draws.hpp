// Random targets of each family, as functions of a seed and a row's number.
#pragma once

#include <cstdint>
#include <string_view>

namespace glmfeed::producer {

double random_normal(uint64_t seed, uint64_t counter);

using Draw = double (*)(double eta, uint64_t seed, uint64_t row);

// For the family's default link. Null for an unknown name.
Draw draw_of(std::string_view family);

}  // namespace glmfeed::producer
