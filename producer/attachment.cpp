#include "producer/attachment.hpp"

#include "wire/hash.hpp"
#include "wire/shared_memory.hpp"

namespace glmfeed {

std::unique_ptr<Attachment> Attachment::try_make(const MemoryOffer& offer, Strangers* strangers) {
  auto attachment = std::make_unique<Attachment>();
  attachment->socket_ = connect_locally(offer.socket);
  if (strangers != nullptr &&
      !strangers->admits("the trainer's shared memory", attachment->socket_.get())) {
    return nullptr;
  }
  attachment->name_ = unique_name();
  return send_text(attachment->socket_, offer.secret + attachment->name_) ? std::move(attachment)
                                                                          : nullptr;
}

std::span<std::byte> Attachment::open(const SlotPlace& slot) {
  const std::scoped_lock lock(mutex_);
  if (!memory_) memory_ = receive_descriptor(socket_);
  std::shared_ptr<std::byte>& start = slots_[{slot.offset, slot.bytes}];
  if (!start) start = map_shared_memory(memory_, slot.offset, slot.bytes);
  return {start.get(), static_cast<size_t>(start ? slot.bytes : 0)};
}

}  // namespace glmfeed
