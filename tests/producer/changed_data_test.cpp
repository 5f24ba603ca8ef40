#include <filesystem>

#include "data/npy_header.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

namespace fs = std::filesystem;

std::string npy_of_bytes(const std::string& values) {
  return data::format_npy_header(data::DType::uint8, {std::ssize(values), 1}) + values;
}

std::string digest_at(const std::string& path) {
  return producer::describe({.paths = {path}}, producer::Root::unconfined()).files[0].digest;
}

// Writes can follow each other faster than a file system's clock ticks.
void age(const std::string& path) {
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
}

void read_first_batch(const producer::Reader& reader) {
  static_cast<void>(reader.read(reader.catalog().whole(0)));
}

TEST_CASE("A digest depends on the content, and not on the path or the time") {
  Folder folder;
  const std::string copy = folder.write("elsewhere/b.npy", npy_of_bytes("abc"));
  age(copy);
  CHECK(digest_at(folder.write("a.npy", npy_of_bytes("abc"))) == digest_at(copy));
  CHECK(digest_at(folder.write("c.npy", npy_of_bytes("abd"))) != digest_at(copy));
}

TEST_CASE("An empty digest is not checked, and a malformed one is refused") {
  Folder folder;
  const data::Dataset dataset{.paths = {folder.write("x.npy", npy_of_bytes("abc"))}};
  data::Manifest manifest = producer::describe(dataset, producer::Root::unconfined());
  age(folder.write("x.npy", npy_of_bytes("abd")));
  const auto read = [&] {
    read_first_batch(producer::Reader(dataset, manifest, producer::Root::unconfined()));
  };
  check_error(read, "producers see different data");
  manifest.files[0].digest = "1x0x9:";
  check_error(read, "unknown kind", Fault::run);
  manifest.files[0].digest.clear();
  CHECK_NOTHROW(read());
}

TEST_CASE("A file that is swapped for one of the same size and time is noticed") {
  Folder folder;
  const std::string path = folder.write("x.npy", npy_of_bytes("abc"));
  const data::Dataset dataset{.paths = {path}};
  const producer::Reader reader(dataset, producer::describe(dataset, producer::Root::unconfined()),
                                producer::Root::unconfined());
  const auto swap_for = [&](const std::string& values) {
    const std::string other = folder.write("other", npy_of_bytes(values));
    fs::last_write_time(other, fs::last_write_time(path));
    fs::create_hard_link(path, folder.path(values));  // Or its inode could be used again.
    fs::rename(other, path);
  };
  read_first_batch(reader);
  swap_for("abc");
  CHECK_NOTHROW(read_first_batch(reader));
  swap_for("abd");
  check_error([&] { read_first_batch(reader); }, "x.npy: the content is not");
}

TEST_CASE("A chunk that changes or goes between two passes is noticed") {
  Folder folder;
  folder.write("x/.zarray", R"({"zarr_format": 2, "shape": [4, 1], "chunks": [4, 1], "order": "C",
      "dtype": "|u1", "compressor": null, "filters": null, "fill_value": 0})");
  const std::string chunk = folder.write("x/0.0", "abcd");
  const data::Dataset dataset{.paths = {folder.path("x")}};
  const producer::Reader reader(dataset, producer::describe(dataset, producer::Root::unconfined()),
                                producer::Root::unconfined());
  read_first_batch(reader);
  SECTION("changed") { age(folder.write("x/0.0", "abce")); }
  SECTION("gone") { fs::remove(chunk); }
  check_error([&] { read_first_batch(reader); }, "0.0: the file changed during the run");
}

}  // namespace
}  // namespace glmfeed::test
