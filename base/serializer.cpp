#include "base/serializer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <msgpack.hpp>

#include "base/error.hpp"

namespace glmfeed {
namespace {

// The stream that msgpack's packer writes to.
struct PackedBytes {
  // NOLINTNEXTLINE(readability-make-member-function-const): msgpack takes no const one.
  void write(const char* data, size_t size) { bytes.append(data, size); }
  auto packer() { return msgpack::packer<PackedBytes>(*this); }

  std::string& bytes;
};

const msgpack::object& as_object(const void* object) {
  return *static_cast<const msgpack::object*>(object);
}

uint32_t packed_size(size_t size) {
  if (size > std::numeric_limits<uint32_t>::max()) throw run_error("a field is too large to save");
  return static_cast<uint32_t>(size);
}

}  // namespace

std::string Fields::save(const List& list) {
  Document document;
  document.bytes.reserve(512);
  Fields(document, nullptr, false).write_map(list);
  return std::move(document.bytes);
}

void Fields::load(std::string_view bytes, std::string_view what, const List& list,
                  size_t max_depth) {
  // No container can hold more items than there are bytes; a claim to would only allocate.
  const size_t size = bytes.size();
  const msgpack::unpack_limit limit(size, size, size, size, size, max_depth);
  const auto never_copy = [](msgpack::type::object_type, size_t, void*) { return true; };
  msgpack::object_handle parsed;
  try {
    parsed = msgpack::unpack(bytes.data(), size, never_copy, nullptr, limit);
  } catch (const msgpack::unpack_error&) {
    throw run_error("{} is not msgpack", what);
  }
  Document document;
  Fields(document, nullptr, false).nested_map({&parsed.get(), what}).include(list);
}

template <class Scalar>
void Fields::write_scalar(Scalar value) {
  if constexpr (std::is_floating_point_v<Scalar>) {
    // The packer writes a whole number as an integer, which has no negative zero.
    if (is_raw_ && value == 0 && std::signbit(value)) {
      document_.bytes.append("\xcb\x80").append(7, '\0');
      return;
    }
  }
  PackedBytes{document_.bytes}.packer().pack(value);
}
template void Fields::write_scalar(bool);
template void Fields::write_scalar(int64_t);
template void Fields::write_scalar(uint64_t);
template void Fields::write_scalar(double);

void Fields::write_nil() { PackedBytes{document_.bytes}.packer().pack_nil(); }

void Fields::write_text(std::string_view text) {
  PackedBytes{document_.bytes}.packer().pack_str(packed_size(text.size()));
  document_.bytes += text;
}

void Fields::write_binary(std::span<const std::byte> bytes) {
  PackedBytes{document_.bytes}.packer().pack_bin(packed_size(bytes.size()));
  document_.bytes.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void Fields::write_array(size_t size) {
  PackedBytes{document_.bytes}.packer().pack_array(packed_size(size));
}

void Fields::write_map(const List& list) {
  // The count precedes the fields but is known only after them. It usually fits one byte.
  const size_t start = document_.bytes.size();
  document_.bytes += '\0';
  Fields map(document_, nullptr, is_raw_);
  list(map);
  std::string count;
  PackedBytes{count}.packer().pack_map(map.count_);
  document_.bytes.replace(start, 1, count);
}

Fields::Node Fields::find(std::string_view key, bool is_required, bool may_be_nil) const {
  const msgpack::object_map& map = as_object(map_).via.map;
  for (const auto& [name, value] : std::span(map.ptr, map.size)) {
    if (name.type != msgpack::type::STR || name.via.str.size != key.size()) continue;
    // Keys are short, so this is faster than a call of memcmp.
    if (std::mismatch(key.begin(), key.end(), name.via.str.ptr).first != key.end()) continue;
    if (may_be_nil || !value.is_nil()) return {&value, key};
    break;
  }
  if (is_required) throw run_error("the key \"{}\" is missing", key);
  return {nullptr, key};
}

Fields Fields::nested_map(Node node) const {
  if (as_object(node.object).type != msgpack::type::MAP) throw run_error("a map is expected");
  return {document_, node.object, is_raw_};
}

template <class Scalar>
Scalar Fields::read_scalar(Node node) {
  try {
    return as_object(node.object).as<Scalar>();
  } catch (const msgpack::type_error&) {
    refuse(node);
  }
}
template bool Fields::read_scalar(Node);
template int64_t Fields::read_scalar(Node);
template uint64_t Fields::read_scalar(Node);
template double Fields::read_scalar(Node);
template std::string_view Fields::read_scalar(Node);

void Fields::read_binary(Node node, std::span<std::byte> bytes) {
  const auto saved = read_scalar<std::string_view>(node);
  if (saved.size() != bytes.size()) refuse(node);
  std::ranges::copy(std::as_bytes(std::span(saved)), bytes.begin());
}

bool Fields::is_nil(Node node) { return as_object(node.object).is_nil(); }

size_t Fields::array_size(Node node) {
  if (as_object(node.object).type != msgpack::type::ARRAY) refuse(node);
  return as_object(node.object).via.array.size;
}

Fields::Node Fields::item(Node array, size_t index) {
  return {&as_object(array.object).via.array.ptr[index], array.key};
}

void Fields::refuse(Node node) {
  throw run_error("the key \"{}\" has a value of the wrong type", node.key);
}

void Fields::refuse_name(Node node) {
  throw run_error("the name \"{:.40}\" is unknown", read_scalar<std::string_view>(node));
}

}  // namespace glmfeed
