#include "base/atomic_file.hpp"

#include <filesystem>

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("An older file stays until the new one is committed, and nothing else is left") {
  Folder folder;
  const std::string path = folder.write("model.json", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  AtomicFile(path).write("abandoned");
  AtomicFile file(path);
  file.write("new");
  CHECK(folder.read("model.json") == "old");
  file.commit();
  CHECK(folder.read("model.json") == "new");
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("A link is written through, not replaced") {
  Folder folder;
  fs::create_symlink(folder.write("real.json", "old"), folder.path("link.json"));
  AtomicFile file(folder.path("link.json"));
  file.write("new");
  file.commit();
  CHECK(folder.read("real.json") == "new");
}

TEST_CASE("A path that cannot be written is refused at once") {
  Folder folder;
  check_error([&] { AtomicFile(folder.path("absent/model.json")); }, "its folder does not exist");
  check_error([&] { AtomicFile(folder.path()); }, "it is a folder");
  check_error([&] { AtomicFile(folder.write("file", "") + "/model.json"); }, "Not a directory");
}

}  // namespace
}  // namespace glmfeed::test
