// What tests may set and read of the stand-in, and what its other parts need of its runtime.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <string>
#include <vector>

namespace stand_in {

constexpr int card_count = 2;

// A process takes its first settings from STAND_IN_MEMORY and STAND_IN_FAULT. As it ends, it adds a
// line of counts to the file that STAND_IN_COUNTS names.
struct Settings {
  int64_t memory_bytes = int64_t{1} << 34U;  // The memory of each card.
  // "absent": there is no card. "old": its capability is 7.0. "weak": its float64 is slow. "wrong":
  // what comes back from it is off by a millionth. "lost": every call fails from the 60th upload
  // on. "crowded": no device memory can be had from the 30th on. "unpinnable": no memory is
  // registered.
  std::string fault;
};

struct Counts {
  int64_t pinned_uploads = 0;
  int64_t uploaded_bytes = 0;
  int64_t registered_bytes = 0;  // Uploaded straight from registered memory.
  int64_t downloaded_bytes = 0;
  int64_t waits = 0;                               // For a stream, an event or a card.
  int64_t pinned_buffers = 0;                      // Allocated now.
  int64_t device_wide_waits = 0;                   // Freeing memory may be one.
  int64_t launches = 0;                            // With the calls of libraries.
  int64_t overtaken_launches = 0;                  // Still queued when a later upload arrived.
  std::array<int64_t, card_count> device_bytes{};  // Allocated now.
  std::array<int64_t, card_count> uses{};          // Calls that need, or make, a card's context.
};

// Replaces the settings, and clears the cards' sticky errors.
void configure(const Settings& settings);
Settings settings();
Counts counts();

// The card that this thread has chosen, or 0.
int current_card();
// Whether the bytes lie within one allocation on a card.
bool is_on_device(const void* memory, int64_t bytes);

// Queues work on a stream of the current card. When its time comes, every allocation that
// `addresses` point into must still exist, and not be another card's. Otherwise, or if the work
// returns an error, all later calls on that card fail.
cudaError_t enqueue(cudaStream_t stream, const std::vector<const void*>& addresses,
                    std::function<cudaError_t()> work);
// As `enqueue`, for a call of a library, which counts as a launch.
cudaError_t call_library(cudaStream_t stream, const std::vector<const void*>& addresses,
                         std::function<cudaError_t()> work);
// Makes the card's context, if it has none.
void use_card(int card);
// Runs all the work of a card.
cudaError_t synchronize(int card);

}  // namespace stand_in
