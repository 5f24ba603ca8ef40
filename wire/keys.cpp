#include "wire/keys.hpp"

#include <zmq.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/whole_file.hpp"

namespace glmfeed::wire {
namespace {

constexpr size_t key_bytes = 32;
constexpr size_t key_length = 40;

bool is_key(const std::string& text) {
  std::array<uint8_t, key_bytes> bytes{};
  const auto is_graphic = [](char character) { return character > ' ' && character < '\x7f'; };
  return text.size() == key_length && std::ranges::all_of(text, is_graphic) &&
         zmq_z85_decode(bytes.data(), text.c_str()) != nullptr;
}

// A line holds a key and then any name. A key may start with #, but never with "# ".
std::vector<std::string> read_keys(const std::string& folder, std::string_view name) {
  const std::string path = fmt::format("{}/{}", folder, name);
  std::string text;
  try {
    text = read_whole_file(path);
  } catch (const Error& error) {
    throw input_error("{}; glmfeed keygen writes such a folder", error.what());
  }
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  std::istringstream lines(text);
  std::vector<std::string> keys;
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::string key;
    if (!(std::istringstream(line) >> key) || key == "#") continue;
    if (!is_key(key)) {
      throw input_error("{}:{}: this is no key of 40 characters, nor a comment after \"# \"", path,
                        number);
    }
    keys.push_back(key);
  }
  if (keys.empty()) throw input_error("{} holds no key", path);
  if (keys.size() > 1 && name != allowed_producers_name) {
    throw input_error("{} holds more than one key", path);
  }
  return keys;
}

}  // namespace

KeyPair make_key_pair() {
  std::array<char, key_length + 1> own{};
  std::array<char, key_length + 1> secret{};
  if (zmq_curve_keypair(own.data(), secret.data()) != 0)
    throw run_error("this libzmq was built without CURVE");
  return {own.data(), secret.data()};
}

std::string public_key_of(const std::string& secret_key) {
  std::array<char, key_length + 1> own{};
  if (zmq_curve_public(own.data(), secret_key.c_str()) != 0)
    throw run_error("this libzmq was built without CURVE");
  return own.data();
}

std::string key_text(std::string_view bytes) {
  std::array<char, key_length + 1> text{};
  if (bytes.size() != key_bytes) return "";
  return zmq_z85_encode(text.data(), reinterpret_cast<const uint8_t*>(bytes.data()), key_bytes);
}

TrainerKeys TrainerKeys::load(const std::string& folder) {
  return {read_keys(folder, trainer_secret_name)[0], read_keys(folder, allowed_producers_name)};
}

ProducerKeys ProducerKeys::load(const std::string& folder) {
  return {read_keys(folder, producer_secret_name)[0], read_keys(folder, trainer_public_name)[0]};
}

}  // namespace glmfeed::wire
