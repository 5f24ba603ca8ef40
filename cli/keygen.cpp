// The keygen command.
#include <sys/stat.h>

#include <filesystem>

#include "api/output_file.hpp"
#include "base/error.hpp"
#include "base/whole_file.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "wire/socket.hpp"

namespace glmfeed::cli {
namespace {

std::string key_path(const std::string& folder, std::string_view name) {
  return (std::filesystem::path(folder) / name).string();
}

}  // namespace

int keygen(const std::string& folder, const api::Text& trainer) {
  ::umask(S_IRWXG | S_IRWXO);
  for (const std::string_view name :
       {wire::trainer_public_name, wire::trainer_secret_name, wire::producer_public_name,
        wire::producer_secret_name, wire::allowed_producers_name}) {
    if (std::error_code absent; !std::filesystem::exists(key_path(folder, name), absent)) continue;
    throw input_error("{} is there already, and keys are never replaced; name a new folder",
                      key_path(folder, name));
  }
  const std::string& home = trainer.value_or(folder);
  const std::string list_path = key_path(home, wire::allowed_producers_name);
  const std::string secret =
      (trainer ? wire::TrainerKeys::load(home).secret_key : wire::make_key_pair().secret_key);
  std::string list =
      trainer ? read_whole_file(list_path)
              : "# The producers that may connect: a public key on each line, then any name.\n";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw input_error("{}: cannot be made: {}", folder, error.message());

  const auto write_key = [&](std::string_view name, const std::string& key) {
    api::write_file(key_path(folder, name), key + "\n", "keygen");
  };
  const wire::KeyPair producer = wire::make_key_pair();
  if (!trainer) write_key(wire::trainer_secret_name, secret);
  write_key(wire::trainer_public_name, wire::public_key_of(secret));
  write_key(wire::producer_secret_name, producer.secret_key);
  write_key(wire::producer_public_name, producer.public_key);
  if (!list.ends_with('\n')) list += '\n';
  list += fmt::format("{} {}\n", producer.public_key, printable(folder, 200));
  api::write_file(list_path, list, "keygen");
  print(trainer ? fmt::format("{} has the keys of one more producer, which {} now lists\n", folder,
                              list_path)
                : fmt::format(
                      "{} has new keys; give both sides --keys {}\nthe trainer reads {} and {}\n"
                      "producers read {} and {}\n",
                      folder, folder, wire::trainer_secret_name, wire::allowed_producers_name,
                      wire::producer_secret_name, wire::trainer_public_name));
  return 0;
}

}  // namespace glmfeed::cli
