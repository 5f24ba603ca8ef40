#include "producer/service/attachment.hpp"

#include "base/random_bits.hpp"
#include "wire/shared_memory.hpp"

namespace glmfeed::producer {

std::unique_ptr<Attachment> Attachment::try_make(const wire::MemoryOffer& offer,
                                                 wire::Strangers* strangers) {
  auto attachment = std::make_unique<Attachment>();
  attachment->socket_ = wire::connect_locally(offer.socket);
  if (strangers != nullptr &&
      !strangers->admits("the trainer's shared memory", attachment->socket_.get())) {
    return nullptr;
  }
  attachment->name_ = unique_name();
  return wire::send_text(attachment->socket_, offer.secret + attachment->name_)
             ? std::move(attachment)
             : nullptr;
}

std::span<std::byte> Attachment::open(const wire::SlotPlace& slot) {
  const std::scoped_lock lock(mutex_);
  if (!memory_) memory_ = wire::receive_descriptor(socket_);
  std::shared_ptr<std::byte>& start = slots_[{slot.offset, slot.bytes}];
  if (!start) start = wire::map_shared_memory(memory_, slot.offset, slot.bytes);
  return {start.get(), static_cast<size_t>(start ? slot.bytes : 0)};
}

}  // namespace glmfeed::producer
