// Pins the feed's slots of shared memory where they lie, so that the cards read batches from them.
#pragma once

#include <algorithm>
#include <map>

#include "data/batch.hpp"
#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::trainer::cuda {

// No upload may be under way when it is destroyed.
class Registrations {
 public:
  // The part of the batch's slot that cards can read, if any. The slot stays mapped from then on.
  // A card must be current.
  Bytes pin(const data::Batch& batch) {
    if (batch.mapping.size() == 0) return {};
    auto* const start = const_cast<std::byte*>(batch.mapping.data());
    // A slot has room for sparse batches of twice the usual size, and pinned pages are real ones.
    const int64_t bytes = std::min(batch.mapping.size(), batch.bytes() * 5 / 4 + 64 * kibibyte);
    const auto [entry, is_new] = entries_.try_emplace(start, Entry{batch.mapping.slice(0, bytes)});
    if (is_new && cudaHostRegister(start, bytes, cudaHostRegisterPortable) == cudaSuccess) {
      entry->second.registered.reset(start);
    } else if (is_new) {  // As in some containers. The batches are then copied once more.
      static_cast<void>(cudaGetLastError());
    }
    return entry->second.registered ? entry->second.mapping : Bytes();
  }

 private:
  struct Entry {
    Bytes mapping;
    Owned<void*> registered{nullptr, cudaHostUnregister};
  };

  std::map<const std::byte*, Entry> entries_;
};

}  // namespace glmfeed::trainer::cuda
