#include "trainer/feed/slot_pool.hpp"

#include <algorithm>

#include "producer/service/attachment.hpp"
#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

struct SmallPool {
  SmallPool() { pool->set_slot_bytes(100); }

  std::unique_ptr<producer::Attachment> attach() const {
    auto attachment = producer::Attachment::try_make(pool->offer());
    pool->update();
    return attachment;
  }
  wire::SlotPlace lend(wire::LeaseId lease, const producer::Attachment& to) const {
    return pool->lend(lease, to.name(), 2).value_or(wire::SlotPlace{-1, 0});
  }

  std::unique_ptr<trainer::SlotPool> pool = trainer::SlotPool::try_make();
};

TEST_CASE("A frozen producer that wakes and writes touches no other's batch") {
  const SmallPool shared;
  const auto frozen = shared.attach();
  const auto other = shared.attach();
  const wire::SlotPlace old = shared.lend(1, *frozen);
  for (wire::LeaseId retry = 2; retry < 5; ++retry) {
    shared.pool->update();
    std::ranges::fill(other->open(shared.lend(retry, *other)), std::byte{'b'});
    const Bytes batch = shared.pool->take_back(retry).slot;
    std::ranges::fill(frozen->open(old), std::byte{'x'});
    CHECK(std::ranges::count(batch.text(), 'b') == old.bytes);
    CHECK(shared.lend(9, *other).offset == -1);  // Both slots are taken.
  }
  CHECK(shared.pool->take_back(1).slot.text().front() == 'x');
}

TEST_CASE("The slots of a dead producer are lent again") {
  const SmallPool shared;
  auto dying = shared.attach();
  const auto other = shared.attach();
  shared.lend(1, *dying);
  shared.lend(2, *dying);
  CHECK(shared.lend(3, *other).offset == -1);
  dying.reset();
  shared.pool->update();
  CHECK(shared.lend(3, *other).offset >= 0);
  CHECK(shared.pool->take_back(1).slot.size() == 0);
}

TEST_CASE("Without the secret there is no memory") {
  const SmallPool shared;
  const auto stranger = producer::Attachment::try_make({shared.pool->offer().socket, "guess"});
  shared.pool->update();
  CHECK(shared.lend(1, *stranger).offset == -1);
  CHECK(stranger->open({0, 64}).empty());
  CHECK(producer::Attachment::try_make({"glmfeed-elsewhere", ""}) == nullptr);
}

}  // namespace
}  // namespace glmfeed::test
