// Saves the state of a run as bytes, or restores it. One list of fields serves both ways.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.hpp"

namespace glmfeed::trainer {

// A class has `void archive(Archive&)`, or there is a function `archive_fields(Archive&, T&)`.
// A change to any such list changes the format of checkpoints.
class Archive {
 public:
  Archive() = default;
  // The bytes must outlive it.
  explicit Archive(std::string_view saved) : is_loading_(true), rest_(saved) {}

  [[nodiscard]] bool is_loading() const { return is_loading_; }
  [[nodiscard]] std::string take_bytes() { return std::move(saved_); }

  template <class... T>
  void operator()(T&... values) {
    (field(values), ...);
  }

  // Numbers whose count both sides know.
  template <class T>
  void numbers(std::span<T> values) {
    if (values.empty()) return;
    if (!is_loading_) {
      saved_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
      return;
    }
    require(values.size_bytes());
    std::memcpy(values.data(), rest_.data(), values.size_bytes());
    rest_.remove_prefix(values.size_bytes());
  }

  // Pointers that were the same stay so. `contents` archives a new one's object, and makes it first
  // if it is null.
  template <class T, class Contents>
  void shared(std::shared_ptr<const T>& pointer, const Contents& contents) {
    size_t number = std::ranges::find(pointers_, pointer) - pointers_.begin();
    field(number);
    if (number < pointers_.size()) {
      pointer = std::static_pointer_cast<const T>(pointers_[number]);
      return;
    }
    auto own = is_loading_ ? nullptr : std::const_pointer_cast<T>(pointer);
    contents(own);
    pointers_.push_back(pointer = own);
  }

 private:
  void require(size_t bytes) const {
    if (bytes > rest_.size()) throw input_error("its state ends too early");
  }

  size_t count(size_t own) {
    field(own);
    if (is_loading_) require(own);
    return own;
  }

  template <class T>
  void field(T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      numbers(std::span(&value, 1));
    } else if constexpr (requires { value.archive(*this); }) {
      value.archive(*this);
    } else if constexpr (requires { value.push_back(value[0]); }) {
      sequence(value);
    } else {
      archive_fields(*this, value);
    }
  }

  template <class List>
  void sequence(List& list) {
    list.resize(count(list.size()));
    if constexpr (std::ranges::contiguous_range<List> &&
                  std::is_arithmetic_v<typename List::value_type>) {
      numbers(std::span(list.data(), list.size()));
    } else {
      for (auto& item : list) field(item);
    }
  }

  template <class T>
  void field(std::optional<T>& value) {
    bool has_value = value.has_value();
    field(has_value);
    if (!has_value) return value.reset();
    field(value ? *value : value.emplace(T{}));
  }

  template <class A, class B>
  void field(std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }

  template <class Key, class Value>
  void field(std::map<Key, Value>& map) {
    std::vector<std::pair<Key, Value>> entries(map.begin(), map.end());
    field(entries);
    map = {entries.begin(), entries.end()};
  }

  template <class T>
  void field(std::shared_ptr<const T>& pointer) {
    if constexpr (std::is_abstract_v<T>) {
      T::archive_shared(*this, pointer);
    } else {
      shared(pointer, [this](std::shared_ptr<T>& own) {
        field(*(own ? own : own = std::make_shared<T>()));
      });
    }
  }

  bool is_loading_ = false;
  std::string saved_;
  std::string_view rest_;
  std::vector<std::shared_ptr<const void>> pointers_{nullptr};
};

}  // namespace glmfeed::trainer
