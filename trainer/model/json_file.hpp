// What the JSON files of models and searches are read and written with. No header includes it.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/names.hpp"
#include "trainer/model/search.hpp"

namespace glmfeed::trainer {

using Json = nlohmann::ordered_json;

inline void require_of_file(bool holds, std::string_view what) {
  if (!holds) throw input_error("{}", what);
}

template <class Enum>
Enum read_name(const Json& object, const std::string& key) {
  const auto name = object.at(key).get<std::string>();
  const std::optional<Enum> value = from_name<Enum>(name);
  if (!value) throw input_error("the {} \"{}\" is unknown", key, printable(name, 40));
  return *value;
}

// Null and absent are alike.
template <class T>
T read_or(const Json& object, const std::string& key, T fallback = {}) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>() : fallback;
}

// Null stands for NaN.
inline std::vector<double> read_numbers(const Json& list) {
  std::vector<double> numbers;
  for (const Json& item : list) numbers.push_back(item.is_null() ? NAN : item.get<double>());
  return numbers;
}

// What `read` makes of the text. Any fault is an input error that names the file.
template <class Read>
auto read_json(std::string_view text, const std::string& path, std::string_view kind, Read read) {
  try {
    // Copying a value recurses, so a deep one would overflow the stack.
    const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      require_of_file(depth < 64, "it is nested too deeply");
      return true;
    };
    return read(Json::parse(text, limit_depth));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("{}: this is no usable {} file: {}", path, kind, json_fault(error));
  }
}

// A line for each key is easy to read, and not a million lines for a million coefficients.
inline std::string to_lines(const Json& fields) {
  std::string text;
  for (const auto& field : fields.items()) {
    text += (text.empty() ? "{\n  \"" : ",\n  \"") + field.key() + "\": ";
    text += field.value().dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return text + "\n}\n";
}

// The keys "search" and "trials".
void add_search(const Search& search, Json& fields);
Search read_search(const Json& fields);

}  // namespace glmfeed::trainer
