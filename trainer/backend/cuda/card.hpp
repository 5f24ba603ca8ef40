// Starts a card, and measures its limits.
#pragma once

#include "trainer/backend/device/cuda_module.hpp"

namespace glmfeed::trainer::cuda {

// Both functions make the card the thread's current one.
Card start_card(int number);
CardRates measure_rates(int number);

Card describe_card(int number);

}  // namespace glmfeed::trainer::cuda
