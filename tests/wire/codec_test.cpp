#include "wire/codec.hpp"

#include <algorithm>

#include "base/random_bits.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "wire/bundle.hpp"

namespace glmfeed::test {
namespace {

wire::Frames encoded_batch(data::Layout layout) {
  const auto batch = make_batch(random_matrix(7, 5, 1, 0.5), random_matrix(7, 2, 2), 3,
                                data::DType::float32, layout);
  return wire::encode(wire::Answer{"run", 42, 0.5, *batch});
}

Bytes replaced(const Bytes& frame, const std::string& from, const std::string& to) {
  std::string text(frame.text());
  return Bytes::copy_of(text.replace(text.find(from), from.size(), to));
}

TEST_CASE("A batch crosses the codec without its tensors being copied") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const Matrix x = random_matrix(7, 5, 1, 0.5);
  const auto sent = make_batch(x, random_matrix(7, 2, 2), 3, data::DType::float64, layout);
  const wire::Answer answer =
      wire::decode_answer(wire::encode(wire::Answer{"run", 42, 0.5, *sent}));
  const auto& received = std::get<data::Batch>(answer.result);
  CHECK(answer.run == "run");
  CHECK(answer.lease == 42);
  CHECK(received.schema == sent->schema);
  CHECK(rows_of(received, "x") == x);
  CHECK(received.blocks[2].tensors[0].values.data() == sent->blocks[2].tensors[0].values.data());
}

TEST_CASE("A frame that arrives unaligned is aligned") {
  wire::Frames frames = encoded_batch(data::Layout::dense);
  const Matrix expected = rows_of(std::get<data::Batch>(wire::decode_answer(frames).result), "x");
  frames[1] =
      Bytes::copy_of(std::string(1, '.').append(frames[1].text())).slice(1, frames[1].size());
  const data::Batch batch = std::get<data::Batch>(wire::decode_answer(frames).result);
  CHECK(reinterpret_cast<uintptr_t>(batch.blocks[0].tensors[0].values.data()) % 4 == 0);
  CHECK(rows_of(batch, "x") == expected);
}

TEST_CASE("Leases of every kind come back as they were sent") {
  const wire::Leases sent{
      {{1, wire::Describe{}}, {2, wire::TextChunk{3, 10, 20}}, {3, data::Slice{1LL << 40, 5, 6}}}};
  const auto leases = std::get<wire::Leases>(wire::decode_order(wire::encode(sent))).leases;
  REQUIRE(leases.size() == 3);
  CHECK(std::holds_alternative<wire::Describe>(leases[0].task));
  CHECK(std::get<wire::TextChunk>(leases[1].task).end == 20);
  CHECK(std::get<data::Slice>(leases[2].task) == data::Slice{1LL << 40, 5, 6});
}

TEST_CASE("Frames that contradict their header are refused") {
  wire::Frames frames = encoded_batch(GENERATE(data::Layout::dense, data::Layout::csr));
  const auto decode = [&] { wire::decode_answer(frames); };
  SECTION("one too few") {
    frames.pop_back();
    check_error(decode, "fewer frames", Fault::run);
  }
  SECTION("one too many") {
    frames.emplace_back();
    check_error(decode, "more frames", Fault::run);
  }
  SECTION("one cut short") {
    frames[1] = frames[1].slice(0, frames[1].size() - 4);
    check_error(decode, "\"x\"", Fault::run);
  }
  SECTION("another version") {
    frames[0] = replaced(frames[0], "version\x01", "version\x02");
    check_error(decode, "version 2", Fault::run);
  }
}

TEST_CASE("A CSR index outside its row's width is refused") {
  wire::Frames frames = encoded_batch(data::Layout::csr);
  const auto old = frames[2].as<int32_t>();
  std::vector<int32_t> indices(old.begin(), old.end());
  indices.back() = GENERATE(5, -1);
  frames[2] = Bytes::adopt(indices);
  check_error([&] { wire::decode_answer(frames); }, "out of order or range", Fault::run);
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

TEST_CASE("A bundle gives back its answers") {
  const std::vector answers{encoded_batch(data::Layout::csr), encoded_batch(data::Layout::dense)};
  const wire::Frames message = wire::bundle(answers);
  REQUIRE(message.size() == 3);
  const std::vector<wire::Frames> back = wire::unbundle(message);
  REQUIRE(back.size() == 2);
  for (size_t i = 0; i < 2; ++i)
    CHECK(std::ranges::equal(back[i], answers[i], {}, &Bytes::text, &Bytes::text));
  CHECK(wire::unbundle(answers[0]).at(0).size() == answers[0].size());
}

TEST_CASE("A bundle whose layout does not fit its bytes is refused") {
  std::vector answers(2, encoded_batch(data::Layout::dense));
  wire::Frames message = wire::bundle(answers);
  message[2] = message[2].slice(0, message[2].size() - 64);
  check_error([&] { wire::unbundle(message); }, "overruns", Fault::run);
  answers[1].clear();
  check_error([&] { wire::unbundle(wire::bundle(answers)); }, "lacks frames", Fault::run);
  answers.resize(17, answers[0]);
  check_error([&] { wire::unbundle(wire::bundle(answers)); }, "17 answers", Fault::run);
}

TEST_CASE("A header that claims a huge array is refused") {
  check_error([] { wire::decode_hello(Bytes::copy_of("\xdd\xff\xff\xff\xff")); }, "not msgpack",
              Fault::run);
}

TEST_CASE("A damaged message is refused or safe to read") {
  const wire::Frames whole = encoded_batch(GENERATE(data::Layout::dense, data::Layout::csr));
  int refused = 0;
  for (uint64_t trial = 0; trial < 3000; ++trial) {
    wire::Frames frames = whole;
    Bytes& frame = frames[trial % 2 == 0 ? 0 : random_bits(1, trial) % frames.size()];
    std::string text(frame.text());
    if (text.empty()) continue;
    text[random_bits(2, trial) % text.size()] = static_cast<char>(random_bits(3, trial));
    frame = Bytes::copy_of(text);
    try {
      const data::Batch batch = std::get<data::Batch>(wire::decode_answer(frames).result);
      REQUIRE(std::ssize(rows_of(batch, batch.schema[0].name)) == batch.slice.rows);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

}  // namespace
}  // namespace glmfeed::test
