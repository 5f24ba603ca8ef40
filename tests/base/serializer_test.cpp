#include "base/serializer.hpp"

#include <cmath>
#include <deque>
#include <map>

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

using namespace std::string_literals;

struct SavedPoint {
  int32_t x = 0;
  bool operator==(const SavedPoint&) const = default;
};

void list_fields(Fields& field, SavedPoint& point) { field("x", point.x); }

// It has no default constructor, and a member that is not saved.
class SavedCounter {
 public:
  SavedCounter(int64_t step, int64_t count) : step_(step), count_(count) {}
  void list_fields(Fields& field) { field("count", count_); }
  [[nodiscard]] int64_t next() const { return count_ + step_; }

 private:
  int64_t step_;
  int64_t count_;
};

std::string saved_as_v(const auto& value) {
  return Fields::save([&](Fields& field) { field("v", value); });
}

template <class T>
T loaded_from_v(const std::string& bytes, T value = {}) {
  Fields::load(bytes, "the state", [&](Fields& field) { field("v", value); });
  return value;
}

// `packed` is the value as the msgpack specification spells it. Loading overwrites `other`.
template <class T>
void check_packed(const T& value, const std::string& packed, const T& other = {}) {
  CHECK(saved_as_v(value) == "\x81\xa1v" + packed);
  CHECK((loaded_from_v<T>("\x81\xa1v" + packed, other) == value));
}

TEST_CASE("Fields are saved as msgpack, and overwrite what an object held", "[serializer]") {
  check_packed(true, "\xc3");
  check_packed(int16_t{-200}, "\xd1\xff\x38");
  check_packed(UINT64_MAX, "\xcf" + std::string(8, '\xff'));
  check_packed(1.5, "\xcb\x3f\xf8\0\0\0\0\0\0"s);
  check_packed("hi"s, "\xa2hi");
  check_packed(Fault::input, "\xa5input");
  check_packed<std::optional<int>>(std::nullopt, "\xc0", 3);
  check_packed<std::optional<SavedPoint>>(SavedPoint{7}, "\x81\xa1x\x07");
  check_packed(std::pair{1, "z"s}, "\x92\x01\xa1z");
  check_packed<std::map<int, bool>>({{4, true}}, "\x91\x92\x04\xc3", {{5, false}});
  check_packed<std::vector<std::vector<int>>>({{1, 2}, {}}, "\x92\x92\x01\x02\x90",
                                              {{9}, {9}, {9}});
  check_packed<std::vector<bool>>({true, false}, "\x92\xc3\xc2");
  check_packed<std::deque<std::optional<int>>>({1, std::nullopt}, "\x92\x01\xc0");
  check_packed<std::array<int, 2>>({1, 2}, "\x92\x01\x02");
}

TEST_CASE("A map of over 15 fields gets the longer header", "[serializer]") {
  const std::string bytes = saved_as_v([](Fields& field) {
    for (char key = 'a'; key < 'a' + 16; ++key) field(std::string(1, key), 1);
  });
  CHECK(bytes.starts_with("\x81\xa1v\xde\0\x10\xa1\x61\x01"s));
  CHECK(bytes.size() == 6 + 16 * 3);
}

TEST_CASE("Objects with private fields are loaded in place", "[serializer]") {
  using Counters = std::vector<SavedCounter>;
  const std::string bytes = saved_as_v(Counters{{1, 10}, {1, 20}});
  const auto loaded = loaded_from_v(bytes, Counters{{2, 0}, {3, 0}});
  CHECK(loaded[0].next() == 12);
  CHECK(loaded[1].next() == 23);
  check_error([&] { loaded_from_v(bytes, Counters{{2, 0}}); }, "\"v\"", Fault::run);
}

TEST_CASE("A raw field holds its numbers as binaries, to the last bit", "[serializer]") {
  std::pair<std::vector<double>, double> state{{1.5}, -0.0};
  const auto list = [&](Fields& field) { field.raw("v", state); };
  const std::string bytes = Fields::save(list);
  CHECK(bytes == "\x81\xa1v\x92\xc4\x08\0\0\0\0\0\0\xf8\x3f\xcb\x80\0\0\0\0\0\0\0"s);
  state = {{1, 2, 3}, 4};
  Fields::load(bytes, "the state", list);
  CHECK(state.first == std::vector{1.5});
  CHECK(std::signbit(state.second));

  const auto load_span = [&](size_t size) {
    Fields::load("\x81\xa1v\xc4\x08\0\0\0\0\0\0\0\x40"s, "the state",
                 [&](Fields& field) { field.raw("v", std::span(state.first).first(size)); });
  };
  load_span(1);
  CHECK(state.first == std::vector{2.0});
  check_error([&] { load_span(0); }, "\"v\"", Fault::run);
  check_error([&] { Fields::load("\x81\xa1v\x92\xc4\x01z\x01", "", list); }, "\"v\"", Fault::run);
}

TEST_CASE("Pointers that were equal are equal after loading", "[serializer]") {
  const auto first = std::make_shared<SavedPoint>(SavedPoint{1});
  std::array<std::shared_ptr<const SavedPoint>, 4> points{
      first, nullptr, std::make_shared<SavedPoint>(SavedPoint{2}), first};
  const auto list = [&](Fields& field) {
    for (size_t i = 0; i < points.size(); ++i) {
      field(std::to_string(i), [&](Fields& map) {
        map.shared(points[i], [&](std::shared_ptr<SavedPoint>& point) {
          if (!point) point = std::make_shared<SavedPoint>();
          map.include(*point);
        });
      });
    }
  };
  const std::string bytes = Fields::save(list);
  points.fill(first);
  Fields::load(bytes, "the state", list);
  CHECK((points[0] != first && points[0] == points[3] && points[1] == nullptr));
  CHECK((points[0]->x == 1 && points[2]->x == 2));
}

TEST_CASE("Unknown keys are ignored, and optional ones may be absent", "[serializer]") {
  int kept = 5;
  Fields::load("\x81\xa1v\x01", "the state", [&](Fields& field) { field.optional("w", kept); });
  CHECK(kept == 5);
}

TEST_CASE("Damaged fields are refused", "[serializer]") {
  const auto refused = [](const std::string& bytes, auto value, const std::string& message) {
    check_error([&] { loaded_from_v(bytes, value); }, message, Fault::run);
  };
  refused("\x81\xa1w\x01", 0, "the key \"v\" is missing");
  refused("\x81\xa1v\xc0", 0, "the key \"v\" is missing");
  refused("\x81\xa1v\xcd\x01\x01", uint8_t{}, "the key \"v\" has a value of the wrong type");
  refused("\x81\xa1v\xff", uint64_t{}, "wrong type");
  refused("\x81\xa1v\x81\xa1x\xa1z", SavedPoint{}, "the key \"x\" has");
  refused("\x81\xa1v\xc4\0"s, std::vector<double>(), "wrong type");
  refused("\x81\xa1v\xa2no", Fault::run, "the name \"no\" is unknown");
  refused("\x01", 0, "a map is expected");
  refused("\xdd\xff\xff\xff\xff", 0, "the state is not msgpack");
  refused(std::string(17, '\x91') + "\x01", 0, "the state is not msgpack");
}

}  // namespace
}  // namespace glmfeed::test
