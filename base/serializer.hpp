// Saves objects as msgpack maps with named fields, and loads them. One list of fields serves both
// directions. A type gives it in a member function, which may be virtual, or in a free function:
//
//   void Lbfgs::list_fields(Fields& field) { field("pairs", pairs_); }
//   void list_fields(Fields& field, Slice& slice) { field("rows", slice.rows); }
//
// A field may be such a type, a number, a bool, a string, an enum with `names_of`, or an optional,
// pair, map, vector, deque, array or span of these. A function of `Fields&` makes a nested map.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/names.hpp"

namespace glmfeed {

// The fields of one map that is being saved or loaded. Loading overwrites the listed members of an
// existing object and ignores unknown keys, so later versions can add some. It throws a run error
// that names the key if a value is missing, of the wrong type or out of its type's range.
class Fields {
 public:
  using List = std::function<void(Fields&)>;

  static std::string save(const List& list);
  // `what` names the bytes in the error if they are not msgpack, or are nested too deeply.
  static void load(std::string_view bytes, std::string_view what, const List& list,
                   size_t max_depth = 16);

  [[nodiscard]] bool is_loading() const { return map_ != nullptr; }

  // A required field. A const value or a temporary can only be saved.
  template <class T>
  void operator()(std::string_view key, T&& value) {
    visit(key, value, /*is_required=*/true);
  }

  // A field that keeps its present value if the key is absent. It is always saved.
  template <class T>
  void optional(std::string_view key, T&& value) {
    visit(key, value, /*is_required=*/false);
  }

  // A required field in which, at any depth, each vector, array or span of numbers is one binary
  // in the machine's byte order, and a negative zero keeps its sign.
  template <class T>
  void raw(std::string_view key, T&& value) {
    const bool was_raw = std::exchange(is_raw_, true);
    (*this)(key, value);
    is_raw_ = was_raw;
  }

  // Loads a required field. A string_view points into the bytes that are being loaded.
  template <class T>
  [[nodiscard]] T get(std::string_view key) {
    T value{};
    (*this)(key, value);
    return value;
  }

  // Lists the fields of `value` in this map itself, not in a nested one.
  template <class T>
  void include(T& value) {
    auto& own = const_cast<std::remove_const_t<T>&>(value);  // Saving does not change it.
    if constexpr (std::is_invocable_v<T&, Fields&>) {
      value(*this);
    } else if constexpr (requires { own.list_fields(*this); }) {
      own.list_fields(*this);
    } else {
      list_fields(*this, own);
    }
  }

  // An array with a map for each of the items, whose number both sides know.
  // `list_item(Fields&, item)` lists the fields of one.
  template <class Items, class ListItem>
  void each(std::string_view key, Items& items, const ListItem& list_item) {
    std::vector<List> lists;
    lists.reserve(items.size());
    for (auto& item : items) lists.emplace_back([&](Fields& map) { list_item(map, item); });
    (*this)(key, std::span(lists));
  }

  // Lists a pointer that may be null or equal to others, which it is again after loading. Only the
  // first mention of an object calls `contents(std::shared_ptr<T>&)` to list its fields. When
  // loading, that gets a null pointer and must make the object.
  template <class T, class Contents>
  void shared(std::shared_ptr<const T>& pointer, const Contents& contents) {
    using Pointer = std::shared_ptr<const T>;
    std::vector<std::any>& pointers = document_.pointers;
    const auto known = [&](size_t index) { return std::any_cast<Pointer>(&pointers[index]); };
    std::optional<size_t> id;
    if (pointer) id = 0;
    while (id && *id < pointers.size() && !(known(*id) && *known(*id) == pointer)) ++*id;
    (*this)("id", id);
    if (!id) return pointer.reset();
    if (*id == pointers.size()) {
      pointers.emplace_back();
      auto own = is_loading() ? nullptr : std::const_pointer_cast<T>(pointer);
      contents(own);
      pointers[*id] = Pointer(own);
    }
    if (*id >= pointers.size() || !known(*id)) refuse({nullptr, "id"});
    pointer = *known(*id);
  }

  // A field that points to a value which others may share, as in `shared`.
  template <class T>
  void shared_value(std::string_view key, std::shared_ptr<const T>& pointer) {
    (*this)(key, [&](Fields& map) {
      map.shared(pointer, [&](std::shared_ptr<T>& own) {
        if (!own) own = std::make_shared<T>();
        map("value", *own);
      });
    });
  }

 private:
  struct Document {
    std::string bytes;               // What has been saved so far.
    std::vector<std::any> pointers;  // The objects of `shared`, by id.
  };
  // A parsed value and the key that it stands under. The pointer is to a msgpack::object, which
  // only serializer.cpp knows, since msgpack.hpp is slow to compile.
  struct Node {
    const void* object;
    std::string_view key;
  };

  template <class T>
  static constexpr bool is_optional = requires(T& value) {
    value.has_value();
  };
  template <class T>
  static constexpr bool is_pair = requires {
    typename T::first_type;
  };
  template <class T>
  static constexpr bool is_numbers = requires(T& list) {
    requires std::is_arithmetic_v<std::remove_pointer_t<decltype(list.data())>>;
  };
  template <class T>
  static constexpr bool is_container = requires(T& list) {
    typename T::value_type;
    list.size();
  };

  Fields(Document& document, const void* map, bool is_raw)
      : document_(document), map_(map), is_raw_(is_raw) {}

  template <class T>
  void visit(std::string_view key, T& value, bool is_required) {
    if (!is_loading()) {
      ++count_;
      write_text(key);
      write(value);
    } else if constexpr (!std::is_const_v<T> || std::is_invocable_v<T&, Fields&>) {
      const Node node = find(key, is_required, is_optional<T>);
      if (node.object != nullptr) read(node, value);
    }
  }

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      write_scalar(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      write_scalar(double{value});
    } else if constexpr (std::is_integral_v<T>) {
      write_scalar(std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{value});
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      write_text(value);
    } else if constexpr (std::is_enum_v<T>) {
      write_text(name_of(value));
    } else if constexpr (is_optional<T>) {
      value ? write(*value) : write_nil();
    } else if constexpr (is_pair<T>) {
      write_array(2);
      write(value.first);
      write(value.second);
    } else if constexpr (is_container<T>) {  // A map is an array of pairs.
      if constexpr (is_numbers<T>) {
        if (is_raw_) return write_binary(std::as_bytes(std::span(value)));
      }
      write_array(value.size());
      for (const typename T::value_type& item : value) write(item);
    } else {
      write_map([&](Fields& map) { map.include(value); });
    }
  }

  template <class T>
  void read(Node node, T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = read_scalar<bool>(node);
    } else if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(read_scalar<double>(node));
    } else if constexpr (std::is_integral_v<T>) {
      const auto wide =
          read_scalar<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(node);
      value = static_cast<T>(wide);
      if (value != wide) refuse(node);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      value = read_scalar<std::string_view>(node);
    } else if constexpr (std::is_enum_v<T>) {
      const auto known = from_name<T>(read_scalar<std::string_view>(node));
      if (!known) refuse_name(node);
      value = *known;
    } else if constexpr (is_optional<T>) {
      is_nil(node) ? value.reset() : read(node, value ? *value : value.emplace());
    } else if constexpr (is_pair<T>) {
      if (array_size(node) != 2) refuse(node);
      read(item(node, 0), value.first);
      read(item(node, 1), value.second);
    } else if constexpr (requires { typename T::mapped_type; }) {
      std::vector<std::pair<typename T::key_type, typename T::mapped_type>> entries;
      read(node, entries);
      value = T(entries.begin(), entries.end());
    } else if constexpr (is_container<T>) {
      read_items(node, value);
    } else {
      nested_map(node).include(value);
    }
  }

  // A span, an array or a list of items without a default constructor must have the saved size.
  template <class T>
  void read_items(Node node, T& list) {
    using Item = typename T::value_type;
    constexpr bool can_resize = std::is_default_constructible_v<Item> && requires {
      list.resize(0);
    };
    if constexpr (is_numbers<T>) {
      if (is_raw_) {
        if constexpr (can_resize)
          list.resize(read_scalar<std::string_view>(node).size() / sizeof(Item));
        return read_binary(node, std::as_writable_bytes(std::span(list)));
      }
    }
    const size_t size = array_size(node);
    if (!can_resize && size != list.size()) refuse(node);
    for (size_t i = 0; i < size; ++i) {
      // One at a time, so that an array of the wrong things fails before it takes much memory.
      if constexpr (can_resize) {
        if (i == list.size()) list.emplace_back();
      }
      if constexpr (std::is_same_v<Item, bool>) {
        list[i] = read_scalar<bool>(item(node, i));
      } else {
        read(item(node, i), list[i]);
      }
    }
    if constexpr (can_resize) list.resize(size);
  }

  // A scalar is a bool, int64_t, uint64_t or double. A string_view can be read as one too.
  template <class Scalar>
  void write_scalar(Scalar value);
  void write_nil();
  void write_text(std::string_view text);
  void write_binary(std::span<const std::byte> bytes);
  void write_array(size_t size);
  void write_map(const List& list);

  // The object is null if the key is absent. Nil counts as absent unless `may_be_nil`.
  [[nodiscard]] Node find(std::string_view key, bool is_required, bool may_be_nil) const;
  [[nodiscard]] Fields nested_map(Node node) const;
  template <class Scalar>
  static Scalar read_scalar(Node node);
  static void read_binary(Node node, std::span<std::byte> bytes);
  static bool is_nil(Node node);
  static size_t array_size(Node node);
  static Node item(Node array, size_t index);
  [[noreturn]] static void refuse(Node node);
  [[noreturn]] static void refuse_name(Node node);

  Document& document_;
  const void* map_;  // The msgpack::object that is being loaded, or null when saving.
  bool is_raw_;
  uint32_t count_ = 0;  // Fields saved so far.
};

}  // namespace glmfeed
