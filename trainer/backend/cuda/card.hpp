// The card that the back end runs on: the first that CUDA_VISIBLE_DEVICES leaves.
#pragma once

#include "trainer/backend/device/cuda_module.hpp"

namespace glmfeed::cuda {

Card find_card();
CardRates measure_rates();
std::shared_ptr<std::byte> allocate_pinned(int64_t bytes);

}  // namespace glmfeed::cuda
