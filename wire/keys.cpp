#include "wire/keys.hpp"

#include <sstream>

#include "base/error.hpp"
#include "base/whole_file.hpp"
#include "wire/socket.hpp"

namespace glmfeed::wire {
namespace {

// A line holds a key and then any name. A key may start with #, but never with "# ".
std::vector<std::string> read_keys(const std::string& folder, std::string_view name) {
  const std::string path = fmt::format("{}/{}", folder, name);
  std::string text;
  try {
    text = read_whole_file(path);
  } catch (const Error& error) {
    throw input_error("{}; glmfeed keygen writes such a folder", error.what());
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::istringstream lines(
      text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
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

TrainerKeys TrainerKeys::load(const std::string& folder) {
  return {read_keys(folder, trainer_secret_name)[0], read_keys(folder, allowed_producers_name)};
}

ProducerKeys ProducerKeys::load(const std::string& folder) {
  return {read_keys(folder, producer_secret_name)[0], read_keys(folder, trainer_public_name)[0]};
}

}  // namespace glmfeed::wire
