#include "producer/formats/zarr/metadata.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "producer/formats/zarr/documents.hpp"

namespace glmfeed::producer::zarr {
namespace {

constexpr size_t max_codecs = 16;
constexpr double max_chunk_bytes = 2.0 * gibibyte;
constexpr double max_chunks_in_shard = 1 << 24;

std::string shown(const Json& value) {
  return printable(value.dump(-1, ' ', false, Json::error_handler_t::replace), 60);
}

Shape read_shape(const Json& list, int64_t least) {
  const auto is_extent = [&](const Json& extent) {
    return extent.is_number_integer() && extent >= least && extent <= max_count;
  };
  if (!list.is_array() || list.size() > data::max_axes ||
      !std::all_of(list.begin(), list.end(), is_extent)) {
    throw input_error("{} is no shape", shown(list));
  }
  return list.get<Shape>();
}

double size_in_items(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{});
}

Shape identity_axes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Version 3 may give an extension as its name alone.
std::string name_in(const Json& extension) {
  return (extension.is_string() ? extension : extension.at("name")).get<std::string>();
}

Json settings_in(const Json& extension) {
  return extension.is_object() ? extension.value("configuration", Json::object()) : Json::object();
}

Error unknown_type(const Json& type) {
  return input_error("the data type {} is not a real number", shown(type));
}

// Parses a NumPy type: "<f4", "f4" or "float32".
NumberType read_number_type(const Json& type) {
  std::string text = type.is_string() ? type.get<std::string>() : "";
  if (text == "int" || text == "float") text += "64";
  const std::string code = text.substr(text.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto dtype =
      code.size() == 2 ? data::dtype_of(code[0], code[1] - '0') : from_name<data::DType>(text);
  if (!dtype) throw unknown_type(type);
  return {*dtype, text[0] == '>'};
}

Codec codec_named(std::string_view name) {
  constexpr std::string_view prefix = "numcodecs.";
  const auto codec = from_name<Codec>(name.substr(name.starts_with(prefix) ? prefix.size() : 0));
  if (codec) return *codec;
  throw input_error("the codec \"{}\" is unknown; these can be read: {}", printable(name, 60),
                    fmt::join(all_names<Codec>(), ", "));
}

bool has_number_types(Codec codec) {
  return codec == Codec::delta || codec == Codec::quantize || codec == Codec::fixedscaleoffset;
}

// `defaults` holds the settings that may be absent or null.
Filter read_filter(Codec codec, const Json& settings, const Json& defaults) {
  const auto setting = [&](const char* key, const auto& is_valid) {
    Json value = settings.value(key, Json());
    if (value.is_null()) value = defaults.value(key, Json());
    if (is_valid(value)) return value;
    throw input_error("the codec \"{}\" cannot have {} as its \"{}\"", name_of(codec), shown(value),
                      key);
  };
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT32_MAX;
  };
  const auto is_type = [&](const Json& value) {
    if (!value.is_string()) return false;
    const char kind = data::kind_of(read_number_type(value).dtype);
    return codec == Codec::quantize ? kind == 'f' : kind != 'b';
  };
  Filter filter{codec};
  if (codec == Codec::shuffle)
    filter.element_bytes = setting("elementsize", is_count).get<int64_t>();
  if (codec == Codec::bitround) setting("keepbits", is_count);
  if (!has_number_types(codec)) return filter;
  filter.encoded = filter.decoded = read_number_type(setting("dtype", is_type));
  if (!settings.value("astype", Json()).is_null())
    filter.encoded = read_number_type(setting("astype", is_type));
  if (codec != Codec::fixedscaleoffset) return filter;
  filter.scale = setting("scale", [](const Json& value) {
                   return value.is_number() && value != 0;
                 }).get<double>();
  filter.offset =
      setting("offset", [](const Json& value) { return value.is_number(); }).get<double>();
  return filter;
}

void check_codec_count(const Json& list) {
  if (list.size() > max_codecs) throw input_error("there are over {} codecs", max_codecs);
}

// Returns the items' type after the filter. The bytes codec alone decides their byte order.
data::DType add_item_filter(Filter filter, data::DType dtype, Codecs& codecs) {
  if (filter.codec == Codec::bitround) return dtype;
  if (data::size_of(filter.decoded.dtype) != data::size_of(dtype)) {
    throw input_error("the codec \"{}\" is for {}, but the items are {}", name_of(filter.codec),
                      name_of(filter.decoded.dtype), name_of(dtype));
  }
  filter.decoded.big_endian = filter.encoded.big_endian = false;
  codecs.item_filters.push_back(filter);
  return filter.encoded.dtype;
}

void add_transpose(const Json& settings, Shape& shape, Codecs& codecs) {
  const Shape order = read_shape(settings.at("order"), 0);
  if (!std::ranges::is_permutation(order, codecs.axes)) {
    throw input_error("a transpose's order is no permutation of the axes");
  }
  if (!std::ranges::is_sorted(order) &&
      std::ranges::count(codecs.item_filters, Codec::delta, &Filter::codec) > 0) {
    throw input_error(
        "a transpose follows a delta, which leaves the order of the differences open");
  }
  for (Shape* permuted : {&codecs.axes, &shape}) {
    const Shape before = *permuted;
    for (size_t i = 0; i < order.size(); ++i) (*permuted)[i] = before[order[i]];
  }
}

Codecs read_codecs(const Json& list, Shape shape, data::DType dtype);

std::shared_ptr<const Sharding> read_sharding(const Json& settings, const Shape& shard_shape,
                                              data::DType dtype) {
  Sharding sharding{read_shape(settings.at("chunk_shape"), 1)};
  if (!std::ranges::equal(shard_shape, sharding.chunk_shape,
                          [](int64_t outer, int64_t inner) { return outer % inner == 0; })) {
    throw input_error("the chunks do not divide their shard");
  }
  Shape index_shape = sharding.grid = grid_of(shard_shape, sharding.chunk_shape);
  if (size_in_items(index_shape) > max_chunks_in_shard)
    throw input_error("a shard has too many chunks");
  index_shape.push_back(2);
  sharding.codecs = read_codecs(settings.at("codecs"), sharding.chunk_shape, dtype);
  sharding.index_codecs =
      read_codecs(settings.at("index_codecs"), index_shape, data::DType::uint64);
  sharding.index_at_end = settings.value("index_location", "end") != "start";
  const std::vector<Filter>& filters = sharding.index_codecs.filters;
  if (sharding.index_codecs.sharding || !sharding.index_codecs.item_filters.empty() ||
      std::ranges::count(filters, Codec::crc32c, &Filter::codec) < std::ssize(filters)) {
    throw input_error("a shard's index is not of a fixed size");
  }
  return std::make_shared<Sharding>(std::move(sharding));
}

Codecs read_codecs(const Json& list, Shape shape, data::DType dtype) {
  check_codec_count(list);
  Codecs codecs{identity_axes(shape.size())};
  data::DType encoded = dtype;
  bool has_bytes = false;
  for (const Json& entry : list) {
    const std::string name = name_in(entry);
    const Json settings = settings_in(entry);
    const auto check_place = [&](bool takes_bytes) {
      if (has_bytes != takes_bytes) throw input_error("the codec \"{}\" is out of order", name);
    };
    if (name == "transpose") {
      check_place(false);
      add_transpose(settings, shape, codecs);
    } else if (name == "bytes" || name == "endian") {
      check_place(false);
      codecs.big_endian = settings.value("endian", Json()) == "big";
      has_bytes = true;
    } else if (name == "sharding_indexed") {
      check_place(false);
      // The fill value of a shard's absent chunks would be undefined in the new type.
      if (encoded != dtype) throw input_error("a codec outside the shards changes the items' type");
      codecs.sharding = read_sharding(settings, shape, dtype);
      has_bytes = true;
    } else {
      const Json defaults{{"dtype", name_of(encoded)},
                          {"elementsize", static_cast<uint64_t>(data::size_of(dtype))}};
      const Filter filter = read_filter(codec_named(name), settings, defaults);
      check_place(filter.codec != Codec::bitround && !has_number_types(filter.codec));
      if (has_bytes) {
        codecs.filters.push_back(filter);
      } else {
        encoded = add_item_filter(filter, encoded, codecs);
      }
    }
  }
  if (!has_bytes) throw input_error("no codec turns the items into bytes");
  return codecs;
}

// Parses a JSON number, or a spelling of one that JSON lacks, such as "NaN".
double read_number(const Json& value) {
  if (value.is_array() && value.size() == 1) return read_number(value[0]);
  if (value.is_boolean()) return value == true ? 1 : 0;
  if (value.is_number()) return value.get<double>();
  if (value == "NaN") return NAN;
  if (value == "Infinity" || value == "-Infinity")
    return value == "Infinity" ? INFINITY : -INFINITY;
  // xarray writes a float's _FillValue as the base64 of a little-endian float64.
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string text = value.is_string() ? value.get<std::string>() : "";
  if (text.size() != 12 || text.find_first_not_of(digits) != 11) {
    throw input_error("{} is not a number", shown(value));
  }
  uint64_t bits = 0;
  for (size_t i = 0; i < 10; ++i) bits = bits << 6U | digits.find(text[i]);
  return std::bit_cast<double>(__builtin_bswap64(bits << 4U | digits.find(text[10]) >> 2U));
}

// Encodes a JSON value as one little-endian item. Null gives 0.
Bytes read_item(const Json& value, data::DType dtype) {
  uint64_t bits = 0;
  const std::string text = value.is_string() ? value.get<std::string>() : "";
  if (text.starts_with("0x")) {
    std::from_chars(text.data() + 2, text.data() + text.size(), bits, 16);
  } else if (data::kind_of(dtype) != 'f' && value.is_number_integer()) {
    bits = value.get<uint64_t>();
  } else if (const double number = value.is_null() ? 0 : read_number(value);
             data::kind_of(dtype) != 'f') {
    if (!(std::abs(number) < 0x1p63))
      throw input_error("the fill value {} is no integer", shown(value));
    bits = static_cast<int64_t>(number);
  } else {
    bits = dtype == data::DType::float64   ? std::bit_cast<uint64_t>(number)
           : dtype == data::DType::float32 ? std::bit_cast<uint32_t>(static_cast<float>(number))
                                           : nearest_float16(number);
  }
  return Bytes::copy_of(&bits, data::size_of(dtype));
}

// netCDF 3 has only signed integers, so `_Unsigned` says which of them are not.
data::DType with_declared_sign(data::DType dtype, const Json& attributes) {
  const Json is_unsigned = attributes.value("_Unsigned", Json());
  const bool is_integer = data::kind_of(dtype) == 'i' || data::kind_of(dtype) == 'u';
  if (!is_integer || (is_unsigned != "true" && is_unsigned != "false")) return dtype;
  return data::dtype_of(is_unsigned == "true" ? 'u' : 'i', data::size_of(dtype)).value_or(dtype);
}

Packing read_packing(const Document& document, const Metadata& metadata, bool has_other_sign) {
  const Json& attributes = document.json["attributes"];
  const bool is_float = data::kind_of(metadata.dtype) == 'f';
  Packing packing{read_number(attributes.value("scale_factor", Json(1))),
                  read_number(attributes.value("add_offset", Json(0)))};
  const auto add_missing = [&](const char* key, bool as_stored) {
    // One value counts as a list, and null as an empty one.
    for (const Json& value : attributes.value(key, Json())) {
      packing.missing.push_back(
          as_stored ? data::float64_at(metadata.dtype, read_item(value, metadata.dtype).data())
                    : read_number(value));
    }
  };
  add_missing("missing_value", is_float);
  // In version 2, xarray keeps _FillValue as the fill value. But 0 is zarr's default for that, and
  // a common label.
  const double fill = data::float64_at(metadata.dtype, metadata.fill.data());
  const bool is_packed = attributes.contains("scale_factor") || attributes.contains("add_offset");
  if (!document.is_version_3 && attributes.contains("_ARRAY_DIMENSIONS") &&
      !document.json.value("fill_value", Json()).is_null() &&
      (is_float || is_packed || fill != 0)) {
    packing.missing.push_back(fill);
  } else {
    add_missing("_FillValue", is_float || has_other_sign);
  }
  std::erase_if(packing.missing, [](double value) { return std::isnan(value); });
  return packing;
}

std::vector<Filter> read_version_2_filters(const Json& json) {
  Json list = json.value("filters", Json());
  list.push_back(json.value("compressor", Json()));
  check_codec_count(list);
  std::vector<Filter> filters;
  double growth = 1;
  for (const Json& entry : list) {
    if (entry.is_null()) continue;
    const Filter filter =
        read_filter(codec_named(entry.at("id").get<std::string>()), entry, {{"elementsize", 4U}});
    growth *= static_cast<double>(data::size_of(filter.encoded.dtype)) /
              static_cast<double>(data::size_of(filter.decoded.dtype));
    // A factor of 8 spans the smallest type to the largest, so more means mismatched types.
    if (growth > 8) throw input_error("the filters make a chunk over 8 times as large");
    filters.push_back(filter);
  }
  return filters;
}

void read_version_2(const Json& json, Metadata& metadata) {
  const Json& given = json.at("dtype");
  const std::string text = given.is_string() ? given.get<std::string>() : "";
  const bool is_time = text.find("M8[") == 1 || text.find("m8[") == 1;
  if (is_time)
    metadata.time_type = (text[1] == 'M' ? "datetime64" : "timedelta64") + text.substr(3);
  const NumberType type = read_number_type(is_time ? Json(text.substr(0, 1) + "i8") : given);
  metadata.dtype = type.dtype;
  metadata.chunk_shape = read_shape(json.at("chunks"), 1);
  metadata.codecs = {identity_axes(metadata.chunk_shape.size()), type.big_endian, nullptr,
                     read_version_2_filters(json)};
  if (json.at("order") == "F") std::ranges::reverse(metadata.codecs.axes);
  if (json.value("dimension_separator", Json()) == "/") metadata.key_separator[0] = '/';
}

void read_version_3(const Json& json, Metadata& metadata) {
  const std::string type = name_in(json.at("data_type"));
  const bool is_time = type == "numpy.datetime64" || type == "numpy.timedelta64";
  if (const Json settings = settings_in(json.at("data_type")); is_time) {
    metadata.time_type =
        fmt::format("{}[{}{}]", type.substr(type.find('.') + 1),
                    settings.value("scale_factor", 1.0), settings.at("unit").get<std::string>());
  }
  const auto dtype = from_name<data::DType>(is_time ? "int64" : type);
  if (!dtype) throw unknown_type(json.at("data_type"));
  metadata.dtype = *dtype;
  const Json& grid = json.at("chunk_grid");
  const Json& keys = json.at("chunk_key_encoding");
  if (name_in(grid) != "regular") throw input_error("the chunk grid {} is unknown", shown(grid));
  const bool has_prefix = name_in(keys) == "default";
  metadata.key_separator = settings_in(keys).value("separator", has_prefix ? "/" : ".");
  if ((!has_prefix && name_in(keys) != "v2") ||
      (metadata.key_separator != "/" && metadata.key_separator != ".")) {
    throw input_error("the chunk key encoding {} is unknown", shown(keys));
  }
  if (has_prefix) metadata.key_prefix = fmt::format("c{}", metadata.key_separator);
  for (const Json& transformer : json.value("storage_transformers", Json())) {
    throw input_error("the storage transformer {} is unknown", shown(transformer));
  }
  metadata.chunk_shape = read_shape(settings_in(grid).at("chunk_shape"), 1);
  metadata.codecs = read_codecs(json.at("codecs"), metadata.chunk_shape, metadata.dtype);
}

}  // namespace

const Sharding* Metadata::plain_sharding() const {
  return codecs.filters.empty() && codecs.item_filters.empty() &&
                 std::ranges::is_sorted(codecs.axes)
             ? codecs.sharding.get()
             : nullptr;
}

Metadata::Metadata(const Root& root, const std::string& path) : folder(path) {
  const Document document(root, path);
  if (document.is_group()) throw input_error("{} is a group; give one of its arrays", path);
  files = document.files;
  file_bytes = document.bytes;
  try {
    const Json& json = document.json;
    if (json.at("zarr_format") != (document.is_version_3 ? 3 : 2)) {
      throw input_error("the Zarr format {} is unknown", shown(json["zarr_format"]));
    }
    shape = read_shape(json.at("shape"), 0);
    document.is_version_3 ? read_version_3(json, *this) : read_version_2(json, *this);
    if (chunk_shape.size() != shape.size()) throw input_error("chunks and array differ in axes");
    const Shape& decoded = plain_sharding() != nullptr ? codecs.sharding->chunk_shape : chunk_shape;
    if (size_in_items(decoded) * static_cast<double>(data::size_of(dtype)) > max_chunk_bytes) {
      throw input_error("a chunk of shape ({}) has over 2 GiB", fmt::join(decoded, ", "));
    }
    const Json fill_value = json.value("fill_value", Json());
    fill = read_item(fill_value == "NaT" ? Json(INT64_MIN) : fill_value, dtype);
    const data::DType stored = std::exchange(dtype, with_declared_sign(dtype, json["attributes"]));
    if (time_type.empty()) packing = read_packing(document, *this, dtype != stored);
    if (document.dimensions().size() == shape.size()) dimensions = document.dimensions();
    units = document.text_attribute("units");
    calendar = document.text_attribute("calendar");
    meant_type = document.text_attribute("dtype");
  } catch (const Json::exception& error) {
    throw input_error("{}: {}", document.path, json_fault(error));
  } catch (const Error& error) {
    throw input_error("{}: {}", document.path, error.what());
  }
}

std::string Metadata::file_at(const Shape& position) const {
  if (position.empty()) return folder / (key_prefix.empty() ? "0" : "c");  // A single value.
  return folder / fmt::format("{}{}", key_prefix, fmt::join(position, key_separator));
}

}  // namespace glmfeed::producer::zarr
