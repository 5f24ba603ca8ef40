// Highway includes this file once for each instruction set.
#include "trainer/solve/rough_axpy.hpp"

#define HWY_TARGET_INCLUDE "trainer/solve/rough_axpy.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, and again for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace glmfeed::trainer::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void axpy(double factor, std::span<const float> values, double* sums) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  size_t i = 0;
  for (; i + hn::Lanes(doubles) <= values.size(); i += hn::Lanes(doubles)) {
    const auto own = hn::PromoteTo(doubles, hn::LoadU(floats, &values[i]));
    hn::StoreU(hn::MulAdd(hn::Set(doubles, factor), own, hn::LoadU(doubles, sums + i)), doubles,
               sums + i);
  }
  for (; i < values.size(); ++i) sums[i] += factor * values[i];
}

}  // namespace glmfeed::trainer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glmfeed::trainer {

HWY_EXPORT(axpy);

void rough_axpy(double factor, std::span<const float> values, double* sums) {
  HWY_DYNAMIC_DISPATCH(axpy)(factor, values, sums);
}

}  // namespace glmfeed::trainer
#endif
