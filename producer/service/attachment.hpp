// A producer's access to the trainer's shared memory.
#pragma once

#include <map>
#include <mutex>

#include "base/descriptor.hpp"
#include "wire/messages.hpp"
#include "wire/peer_owner.hpp"

namespace glmfeed::producer {

// The trainer reuses this producer's slots once the attachment closes, so it must outlive every
// write to a slot.
class Attachment {
 public:
  // Returns null if the trainer is on another host, or if `strangers` is given and the socket
  // belongs to another user.
  static std::unique_ptr<Attachment> try_make(const wire::MemoryOffer& offer,
                                              wire::Strangers* strangers = nullptr);

  // The id to send in the producer's Hello, after which the trainer sends the memory.
  [[nodiscard]] const std::string& name() const { return name_; }
  // Empty if the slot cannot be mapped. Thread-safe.
  std::span<std::byte> open(const wire::SlotPlace& slot);

 private:
  Descriptor socket_;
  std::string name_;
  std::mutex mutex_;
  Descriptor memory_;
  std::map<std::pair<int64_t, int64_t>, std::shared_ptr<std::byte>> slots_;
};

}  // namespace glmfeed::producer
