// The few calls of NVIDIA's driver that are needed without the CUDA module, and so in any build and
// on any card. The types and symbols are those of cuda.h.
#pragma once

#include <cstddef>
#include <string_view>

#include "base/error.hpp"
#include "base/shared_library.hpp"

namespace glmfeed::trainer {

// This machine has no NVIDIA driver or no card, so nobody expects a GPU to be used.
class NoGpu : public Error {
 public:
  explicit NoGpu(const std::string& message) : Error(Fault::run, message) {}
};

class Driver {
  SharedLibrary library_;

  template <class... Parameters>
  using Call = int (*)(Parameters...);
  template <class... Parameters>
  Call<Parameters...> find(const char* name) const {
    return library_.find<int(Parameters...)>(name);
  }

 public:
  using Context = struct DriverContext*;
  static constexpr unsigned pinned_for_all_cards = 1;  // CU_MEMHOSTALLOC_PORTABLE

  // Loads the driver, which does not yet start CUDA. Throws NoGpu.
  Driver();
  // The card that this thread has chosen, as by torch.cuda.set_device, or else the first. It starts
  // nothing.
  static int current_card();
  // Starts CUDA. Throws NoGpu if there is no card.
  void start() const;
  // Throws unless `status` is a success. `action` completes "the NVIDIA driver failed to".
  void check(int status, std::string_view action) const;

  const Call<int*> count_devices = find<int*>("cuDeviceGetCount");
  const Call<int*, int> get_device = find<int*, int>("cuDeviceGet");
  int (*const get_context_state)(int, unsigned*,
                                 int*) = find<int, unsigned*, int*>("cuDevicePrimaryCtxGetState");
  const Call<Context*, int> retain_context = find<Context*, int>("cuDevicePrimaryCtxRetain");
  const Call<int> release_context = find<int>("cuDevicePrimaryCtxRelease_v2");
  const Call<Context*> get_current_context = find<Context*>("cuCtxGetCurrent");
  const Call<Context> push_context = find<Context>("cuCtxPushCurrent_v2");
  const Call<Context*> pop_context = find<Context*>("cuCtxPopCurrent_v2");
  const Call<> synchronize = find<>("cuCtxSynchronize");
  int (*const allocate_pinned)(void**, size_t,
                               unsigned) = find<void**, size_t, unsigned>("cuMemHostAlloc");
  const Call<void*> free_pinned = find<void*>("cuMemFreeHost");
};

}  // namespace glmfeed::trainer
