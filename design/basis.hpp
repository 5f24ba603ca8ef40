// The basis functions of lag that turn a history into features.
#pragma once

#include "data/spike_options.hpp"

namespace glmfeed::design {

// `text` is KIND:K. The functions are sampled at `lags` even steps from 0 to 1, and are not
// normalized. An error names `field`, which the text came from.
data::Basis make_basis(std::string_view text, int64_t lags, std::string_view field);

}  // namespace glmfeed::design
