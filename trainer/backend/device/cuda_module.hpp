// What the CUDA module offers the program that loads it. Both come from one build.
#pragma once

#include <fmt/format.h>

#include <memory>
#include <string>

#include "trainer/backend/device/cuda_limits.hpp"
#include "trainer/query/evaluator.hpp"

namespace glmfeed::trainer {

inline std::string too_old(const std::string& card_name, int capability) {
  return fmt::format("{} has compute capability {}.{}, and {}.{} is needed", card_name,
                     capability / 10, capability % 10, least_capability / 10,
                     least_capability % 10);
}

struct CudaSettings {
  int64_t slots = 8;  // The feed's. The ring of pinned buffers follows it, within bounds.
  bool cache = true;  // Whether batches stay in device memory, as far as they fit.
  int card = 0;
  int cards = 1;                      // That one, and those that follow it.
  bool assumes_weak_float64 = false;  // So that any card can be checked on such a card's kernels.
  // A small card lowers both of these.
  int64_t group_bytes = 2 * gibibyte;  // The batches that are summed together.
  int64_t scratch_bytes = gibibyte;    // For the rows that are expanded at a time.
};

struct Card {
  int number = 0;
  std::string name;
  int capability = 0;  // Such as 90.
  int64_t multiprocessors = 0;
  int64_t memory_bytes = 0;
  int driver_version = 0;  // Such as 13000 for CUDA 13.0.
  bool has_weak_float64 = false;
};

// `count` runs of `length` bytes, each of which starts `stride` after the one before.
struct StridedBytes {
  const std::byte* first = nullptr;
  int64_t length = 0;
  int64_t stride = 0;
  int64_t count = 0;
};

// Every function throws an Error that says why it failed.
struct CudaModule {
  const char* version;
  // Starting a card makes it the calling thread's current one. An evaluator leaves that as it was.
  Card (*start_card)(int number);
  std::unique_ptr<Evaluator> (*make_evaluator)(const CudaSettings& settings);
  // Returns once the card has done all the work that this process has given it.
  void (*wait_for)(int card);
  void (*download)(int card, const StridedBytes& from, std::byte* to);
};

}  // namespace glmfeed::trainer

extern "C" __attribute__((visibility("default"))) const glmfeed::trainer::CudaModule*
glmfeed_cuda_module();
