#include "trainer/feed/slot_pool.hpp"

#include <algorithm>

#include "producer/service/attachment.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "wire/codec.hpp"

namespace glmfeed::test {
namespace {

struct Shared {
  Shared() { pool->set_slot_bytes(100); }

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
  const Shared shared;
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
  const Shared shared;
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
  const Shared shared;
  const auto stranger = producer::Attachment::try_make({shared.pool->offer().socket, "guess"});
  shared.pool->update();
  CHECK(shared.lend(1, *stranger).offset == -1);
  CHECK(stranger->open({0, 64}).empty());
  CHECK(producer::Attachment::try_make({"glmfeed-elsewhere", ""}) == nullptr);
}

TEST_CASE("A batch in a slot is checked, and its indices are safe from later writes") {
  const Matrix x{{1, 0, 2}, {0, 3, 0}};
  const wire::Answer answer{"run", 1, 0,
                            *make_batch(x, {{1}, {2}}, 2, data::DType::float64, data::Layout::csr)};
  const Buffer slot(1024);
  const wire::Frames frames = wire::encode(answer, Compression::none, {slot.data(), 1024});
  CHECK(frames.size() == 1);
  const auto decode = [&](int64_t bytes) {
    return wire::decode_answer(frames,
                               {0, [&](const std::string& /*run*/, wire::LeaseId /*lease*/) {
                                  return slot.share().slice(0, bytes);
                                }});
  };
  check_error([&] { decode(100); }, "overruns", Fault::run);
  const data::Batch batch = std::get<data::Batch>(decode(1024).result);
  std::fill_n(slot.data() + 64, 128, std::byte{0x7f});
  CHECK(rows_of(batch, "x") == x);
}

TEST_CASE("A compressed batch may not claim more than its bound") {
  const Matrix x(500, {1, 1});
  const wire::Frames frames = wire::encode({"run", 1, 0, *make_batch(x, x, 500)},
                                           GENERATE(Compression::lz4, Compression::zstd));
  CHECK(frames[1].size() < 200);
  CHECK(rows_of(std::get<data::Batch>(wire::decode_answer(frames, {16000}).result), "x") == x);
  check_error([&] { wire::decode_answer(frames, {15999}); }, "too large", Fault::run);
}

}  // namespace
}  // namespace glmfeed::test
