// What the JSON files of models and searches are read and written with. No header includes it.
#pragma once

#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/names.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::trainer {

using Json = nlohmann::ordered_json;

// Appends the list to the text. As JSON values its numbers would take several times that memory and
// time. `write_json` takes a binary value for such a text.
template <class T>
std::vector<uint8_t> long_list_text(const std::vector<T>& numbers, std::vector<uint8_t> text = {}) {
  text.push_back('[');
  for (const T& number : numbers) {
    std::array<char, 32> digits{};
    const std::string_view own(digits.data(),
                               fmt::format_to(digits.data(), FMT_COMPILE("{}"), number));
    const std::string_view written = std::isfinite(number) ? own : "null";
    if (&number != numbers.data()) text.push_back(',');
    text.insert(text.end(), written.begin(), written.end());
    if (std::is_floating_point_v<T> && written.find_first_of(".en") == std::string_view::npos)
      text.insert(text.end(), {'.', '0'});
  }
  text.push_back(']');
  return text;
}

// The fields of one object that is being written or read, so that one list serves both directions.
// A value that is an object, or a vector or optional of objects, comes with a function that lists
// one object's fields: `list(JsonFields, value)`.
struct JsonFields {
  Json& object;
  bool is_reading;

  // A field that every file must have.
  void operator()(const std::string& key, auto& value, const auto&... list) const {
    visit(key, [&](Json& node) { convert(key, node, value, list...); });
  }
  // A field that keeps its present value if it is absent or null.
  void optional(const std::string& key, auto& value, const auto&... list) const {
    if (!is_reading || has(key)) (*this)(key, value, list...);
  }
  // An optional field that is written as null if it is empty or 0.
  void nullable(const std::string& key, auto& value, const auto&... list) const {
    optional(key, value, list...);
    if (!is_reading && (object[key].empty() || object[key] == Json("") || object[key] == 0))
      object[key] = nullptr;
  }
  // An optional field that is not written if it is empty or false.
  template <class T>
  void omittable(const std::string& key, T& value) const {
    if (is_reading || value != T()) optional(key, value);
  }
  // A number that is NaN if it is absent or null.
  void figure(const std::string& key, double& value) const {
    if (is_reading) value = NAN;
    optional(key, value);
  }
  // Reading makes an item for each one of the list under `key`, which `column` then fills in.
  template <class T>
  void resize_as(const std::string& key, std::vector<T>& items, const T& blank = {}) const {
    if (is_reading && has(key)) visit(key, [&](Json& list) { items.resize(size_of(list), blank); });
  }
  // A list of one member of each item.
  void column(const std::string& key, auto& items, auto member) const {
    derived(key, nullptr);
    for (size_t i = 0; i < items.size(); ++i) {
      visit(key,
            [&](Json& node) { convert(key, is_reading ? node.at(i) : node[i], items[i].*member); });
    }
  }
  // A field of rows that may have millions of numbers.
  void matrix(const std::string& key, std::vector<std::vector<double>>& rows) const {
    if (is_reading) return (*this)(key, rows);
    std::vector<uint8_t> text{'['};
    for (const std::vector<double>& row : rows) {
      if (text.size() > 1) text.push_back(',');
      text = long_list_text(row, std::move(text));
    }
    text.push_back(']');
    object[key] = Json::binary(std::move(text));
  }
  // A field that is written but never read.
  void derived(const std::string& key, Json value) const {
    if (!is_reading) object[key] = std::move(value);
  }
  // An optional list in a form of its own. Reading calls `read_item(const Json&)` for each item.
  void custom(const std::string& key, Json written, const auto& read_item) const {
    derived(key, std::move(written));
    if (!is_reading || !has(key)) return;
    visit(key, [&](const Json& list) { std::for_each(list.begin(), list.end(), read_item); });
  }

  template <class T>
  [[nodiscard]] static T read(const std::string& key, const Json& node) {
    require_whole_numbers<T>(key, node);
    return node.get<T>();
  }

  [[nodiscard]] bool has(const std::string& key) const {
    return object.contains(key) && !object[key].is_null();
  }
  // For a key that only some files have: whether this one does.
  [[nodiscard]] bool includes(const std::string& key, bool is_written) const {
    return is_reading ? object.contains(key) : is_written;
  }
  // Lets null stand for NaN in the lists under these keys.
  void allow_nan(std::initializer_list<const char*> keys) const {
    for (const char* key : keys) {
      if (is_reading && has(key)) replace_nulls(object[key]);
    }
  }
  // Refuses a file that is being read.
  void require(bool holds, std::string_view what) const {
    if (is_reading && !holds) throw input_error("{}", what);
  }
  void format_version(int& version, int newest) const {
    (*this)("format_version", version);
    require(version <= newest, fmt::format("its format, {}, needs a newer glmfeed", version));
  }

 private:
  void visit(const std::string& key, const auto& use) const {
    try {
      use(is_reading ? object.at(key) : object[key]);
    } catch (const Json::type_error& error) {
      throw input_error("\"{}\": {}", key, json_fault(error));
    }
  }

  template <class T, class... List>
  void convert(const std::string& key, Json& node, T& value, const List&... list) const {
    if constexpr (requires { value.has_value(); }) {
      if (is_reading && !node.is_null()) value.emplace();
      if (value) convert(key, node, *value, list...);
    } else if constexpr (sizeof...(list) > 0 && requires { value.resize(0); }) {
      if (!is_reading) node = Json::array_t(value.size());
      value.resize(size_of(node));
      for (size_t i = 0; i < value.size(); ++i) convert(key, node[i], value[i], list...);
    } else if constexpr (sizeof...(list) > 0) {
      (list(JsonFields{node, is_reading}, value), ...);
    } else if constexpr (std::is_enum_v<T>) {
      std::string name(name_of(value));
      convert(key, node, name);
      const std::optional<T> named = from_name<T>(name);
      if (!named) throw input_error("the {} \"{}\" is unknown", key, printable(name, 40));
      value = *named;
    } else if (is_reading) {
      value = read<T>(key, node);
    } else {
      node = value;
    }
  }

  // The library would cast any number to an integer, also within a list or a pair.
  template <class T>
  static void require_whole_numbers(const std::string& key, const Json& node) {
    if constexpr (std::is_integral_v<T>) {
      if (!node.is_number()) return;
      const auto number = node.get<long double>();
      if (number != std::trunc(number) || number < std::numeric_limits<T>::min() ||
          number > std::numeric_limits<T>::max()) {
        throw input_error("\"{}\": {} is no whole number within its range", key, node.dump());
      }
    } else if constexpr (requires { typename T::first_type; }) {
      if (!node.is_array() || node.size() < 2) return;
      require_whole_numbers<typename T::first_type>(key, node[0]);
      require_whole_numbers<typename T::second_type>(key, node[1]);
    } else if constexpr (requires { typename T::value_type; }) {
      for (const Json& item : node) require_whole_numbers<typename T::value_type>(key, item);
    }
  }

  // Converting what is no array throws the library's error, which says what it is instead.
  static size_t size_of(const Json& list) {
    return list.is_array() ? list.size() : list.get<Json::array_t>().size();
  }

  static void replace_nulls(Json& list) {
    for (Json& item : list) {
      if (item.is_null()) item = NAN;
      if (item.is_array()) replace_nulls(item);
    }
  }
};

// Fills in `value` from the text. Any fault is an input error that names the file.
template <class T>
T read_json(std::string_view text, const std::string& path, std::string_view kind, T value,
            void (&list)(JsonFields, T&)) {
  try {
    // Copying a value recurses, so a deep one would overflow the stack.
    Json object = Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      if (depth >= 64) throw input_error("it is nested too deeply");
      return true;
    });
    list({object, /*is_reading=*/true}, value);
    return value;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("{}: this is no usable {} file: {}", path, kind, json_fault(error));
  }
}

// A line for each key is easy to read, and not a million lines for a million coefficients.
template <class T>
std::string write_json(const T& original, void (&list)(JsonFields, T&)) {
  T value = original;  // A list of fields may assign to it.
  Json object;
  list({object, /*is_reading=*/false}, value);
  std::string text;
  for (const auto& field : object.items()) {
    text += (text.empty() ? "{\n  \"" : ",\n  \"") + field.key() + "\": ";
    const Json& own = field.value();
    own.is_binary() ? text.append(own.get_binary().begin(), own.get_binary().end())
                    : text.append(own.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return std::move(text) + "\n}\n";
}

void list_diagnostics(JsonFields field, Diagnostics& diagnostics);
// Lists all that a model knows beyond its coefficients and their standard errors, and checks it.
void list_findings(JsonFields field, Model& model);

// Lists the keys "search" and "trials".
void list_search(JsonFields field, Search& search);
inline void add_search(Search search, Json& object) {
  list_search({object, /*is_reading=*/false}, search);
}

}  // namespace glmfeed::trainer
