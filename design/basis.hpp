// The bases that a history is seen through.
#pragma once

#include <optional>

#include "data/spike_options.hpp"

namespace glmfeed::design {

enum class BasisKind { raised_cosine_log, raised_cosine_linear, bspline };

constexpr std::array<std::string_view, 3> names_of(BasisKind /*tag*/) {
  return {"raised-cosine-log", "raised-cosine-linear", "bspline"};
}

// `text` is KIND:K. The functions are sampled at `lags` even steps from 0 to 1, and are not
// normalized. Throws an input error that starts with `flag`.
data::Basis make_basis(std::string_view text, int64_t lags, std::string_view flag);

}  // namespace glmfeed::design
