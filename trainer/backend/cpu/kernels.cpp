// Highway includes this file once for each instruction set.
#include "trainer/backend/cpu/kernels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

// Vectors are kept in arrays and structs here, which needs a size known at compile time.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#define HWY_TARGET_INCLUDE "trainer/backend/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, and again for each target.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace glmfeed::trainer::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;
using Vector = hn::Vec<Doubles>;
constexpr Doubles doubles;
constexpr int64_t lanes = hn::MaxLanes(doubles);
constexpr int registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
static_assert(padding % lanes == 0);

HWY_INLINE Vector load(const double* at) { return hn::LoadU(doubles, at); }
HWY_INLINE Vector load(const float* at) {
  return hn::PromoteTo(doubles, hn::LoadU(hn::Rebind<float, Doubles>(), at));
}
HWY_INLINE void store(Vector value, double* at) { hn::StoreU(value, doubles, at); }
HWY_INLINE void store(Vector value, float* at) {
  const hn::Rebind<float, Doubles> floats;
  hn::StoreU(hn::DemoteTo(floats, value), floats, at);
}
HWY_INLINE double total(Vector value) { return hn::GetLane(hn::SumOfLanes(doubles, value)); }

#include "trainer/backend/cpu/gram_kernel.inc"
#include "trainer/backend/cpu/hogwild_kernel.inc"
#include "trainer/backend/cpu/link_kernel.inc"
#include "trainer/backend/cpu/local_kernel.inc"
#include "trainer/backend/cpu/matrix_kernel.inc"
#include "trainer/backend/cpu/product_kernels.inc"
#include "trainer/backend/cpu/strip_kernel.inc"
// These use the link's maths and the strips.
#include "trainer/backend/cpu/covariate_kernel.inc"
#include "trainer/backend/cpu/gain_kernel.inc"
// It uses those two as well.
#include "trainer/backend/cpu/event_kernel.inc"

template <class T, class P, Centring centring>
constexpr ProductKernels<P> product_kernels{predict<T, P, centring>, accumulate<T, P, centring>};

template <class T, Centring centring = Centring::subtracted>
constexpr DenseKernels dense_kernels{product_kernels<T, double, centring>,
                                     accumulate_squares<T>,
                                     gram<T, double>,
                                     gram<T, float>,
                                     predict_many<T>,
                                     accumulate_many<T>};

Kernels make_kernels() {
  return {hwy::TargetName(HWY_TARGET),
          dense_kernels<float>,
          dense_kernels<float, Centring::left_out>,
          product_kernels<float, float, Centring::left_out>,
          dense_kernels<double>,
          predict_local,
          accumulate_local,
          gram_local,
          link,
          largest_size,
          tie_classes,
          make_gains,
          add_events,
          read_row,
          move_row<false>,
          move_row<true>};
}

}  // namespace glmfeed::trainer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glmfeed::trainer::cpu {

HWY_EXPORT(make_kernels);

std::vector<Kernels> supported_kernels() {
  std::vector<Kernels> all;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::ChosenTarget chosen;
    chosen.Update(target);
    const auto& table = HWY_DISPATCH_TABLE(make_kernels);  // One entry, in a build for one target.
    all.push_back(table[std::size(table) == 1 ? 0 : chosen.GetIndex()]());
  }
  return all;
}

}  // namespace glmfeed::trainer::cpu
#endif
