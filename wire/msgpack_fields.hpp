// Maps plain structs to msgpack maps, given a function that lists each struct's fields.
// Private to the codec, since msgpack.hpp is heavy.
#pragma once

#include <msgpack.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/names.hpp"

namespace glmfeed::wire::fields {

// Specialized for each struct with `static void visit(auto& value, auto&& field)`, which calls
// `field(key, member)` for every member, with a third argument `optional` if it may be absent.
template <class T>
struct Fields;

struct Optional {};
constexpr Optional optional;

template <class T>
constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;
template <class T>
constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;
template <class T>
constexpr bool is_plain = std::is_arithmetic_v<T> || std::is_convertible_v<T, std::string_view>;

class Writer {
 public:
  template <class T>
  void write(const T& value) {
    if constexpr (is_plain<T>) {
      packer_.pack(value);
    } else if constexpr (std::is_enum_v<T>) {
      packer_.pack(name_of(value));
    } else if constexpr (is_vector<T>) {
      packer_.pack_array(static_cast<uint32_t>(value.size()));
      for (const auto& item : value) write(item);
    } else if constexpr (is_optional<T>) {
      value ? write(*value) : static_cast<void>(packer_.pack_nil());
    } else {
      write_map([&](auto&& field) { Fields<T>::visit(value, field); });
    }
  }

  // Writes the fields that `list` passes to its argument.
  template <class List>
  void write_map(const List& list) {
    uint32_t count = 0;
    list([&](auto&&... /*field*/) { ++count; });
    packer_.pack_map(count);
    list([&](std::string_view key, const auto& value, auto... /*optional*/) {
      packer_.pack(key);
      this->write(value);
    });
  }

  [[nodiscard]] Bytes bytes() const {
    return Bytes::copy_of(buffer_.data(), static_cast<int64_t>(buffer_.size()));
  }

 private:
  msgpack::sbuffer buffer_{512};
  msgpack::packer<msgpack::sbuffer> packer_{buffer_};
};

// Reads the fields of one map. Unknown keys are ignored, so that later versions can add some.
class MapReader {
 public:
  explicit MapReader(const msgpack::object& map) : map_(map) {
    if (map.type != msgpack::type::MAP) throw run_error("a map is expected");
  }

  template <class T>
  void operator()(std::string_view key, T& value) const {
    if (find(key) == nullptr) throw run_error("the key \"{}\" is missing", key);
    (*this)(key, value, optional);
  }

  template <class T>
  void operator()(std::string_view key, T& value, Optional /*tag*/) const {
    try {
      if (const msgpack::object* object = find(key)) read(*object, value);
    } catch (const msgpack::type_error&) {
      throw run_error("the key \"{}\" has a value of the wrong type", key);
    }
  }

  template <class T>
  [[nodiscard]] T get(std::string_view key) const {
    T value{};
    (*this)(key, value);
    return value;
  }

  // The struct whose fields stand in this map itself.
  template <class T>
  [[nodiscard]] T as() const {
    T value{};
    Fields<T>::visit(value, *this);
    return value;
  }

 private:
  [[nodiscard]] const msgpack::object* find(std::string_view key) const {
    for (const msgpack::object_kv& entry : std::span(map_.via.map.ptr, map_.via.map.size)) {
      if (entry.key.type == msgpack::type::STR && entry.key.as<std::string_view>() == key) {
        return entry.val.is_nil() ? nullptr : &entry.val;
      }
    }
    return nullptr;
  }

  template <class T>
  static void read(const msgpack::object& object, T& value) {
    if constexpr (is_plain<T>) {
      object.convert(value);
    } else if constexpr (std::is_enum_v<T>) {
      const auto name = object.as<std::string_view>();
      const auto known = from_name<T>(name);
      if (!known) throw run_error("the name \"{:.40}\" is unknown", name);
      value = *known;
    } else if constexpr (is_vector<T>) {
      if (object.type != msgpack::type::ARRAY) throw msgpack::type_error();
      for (const msgpack::object& item : std::span(object.via.array.ptr, object.via.array.size)) {
        read(item, value.emplace_back());
      }
    } else if constexpr (is_optional<T>) {
      read(object, value.emplace());
    } else {
      const MapReader map(object);
      Fields<T>::visit(value, map);
    }
  }

  msgpack::object map_;
};

}  // namespace glmfeed::wire::fields
