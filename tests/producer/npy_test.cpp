#include <fstream>

#include "data/npy_header.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

std::string npy(const Matrix& rows) {
  return data::format_npy_header(data::DType::float32, {std::ssize(rows), std::ssize(rows[0])})
      .append(make_tensor(rows, data::DType::float32, data::Layout::dense).values.text());
}

// The file that this process has mapped at an address, if any.
std::string mapped_file(const void* address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const auto at = reinterpret_cast<uintptr_t>(address);
    if (std::stoull(line, nullptr, 16) <= at &&
        at < std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) {
      return line.substr(line.rfind(' ') + 1);
    }
  }
  return "";
}

TEST_CASE("A plain array is served straight from the mapped file, in blocks") {
  Folder folder;
  const Loaded loaded = load({.paths = {folder.write("x.npy", npy(random_matrix(3000, 100, 1)))},
                              .missing = data::Missing::drop});
  const data::Batch& batch = loaded.batches.at(0);
  REQUIRE(batch.blocks.size() == 2);
  CHECK(batch.blocks[0].rows == mebibyte / 400);
  CHECK(mapped_file(batch.blocks[1].tensors[0].values.data()).ends_with("/x.npy"));
}

TEST_CASE("Labels may be split otherwise than the features") {
  Folder folder;
  folder.write("x.npy", npy({{1}, {2}, {3}}));
  folder.write("y1.npy", npy({{4}}));
  folder.write("y2.npy", npy({{5}, {6}}));
  const Loaded loaded = load({.paths = {folder.path()}, .labels = {folder.path("y*.npy")}});
  CHECK(loaded.x == Matrix{{1}, {2}, {3}});
  CHECK(loaded.y == Matrix{{4}, {5}, {6}});
}

TEST_CASE("An array cut short anywhere is refused") {
  Folder folder;
  const std::string whole = npy({{1, 2}, {3, 4}});
  for (size_t size = 0; size < whole.size(); ++size) {
    check_error([&] { load({.paths = {folder.write("x.npy", whole.substr(0, size))}}); },
                "x.npy: ");
  }
}

TEST_CASE("An array under an unknown ending needs its format to be given") {
  Folder folder;
  const std::string path = folder.write("x.dat", npy({{1}, {2}}));
  check_error([&] { load({.paths = {path}}); },
              "none of .npy, .csv, .tsv, .parquet, .pq, .svm and .libsvm; give");
  CHECK(load({.paths = {path}, .format = "npy"}).x == Matrix{{1}, {2}});
}

TEST_CASE("A file that changes in mid-run is noticed") {
  Folder folder;
  const data::Dataset dataset{.paths = {folder.write("x.npy", npy({{1}, {2}}))}};
  const producer::Reader reader(dataset, producer::describe(dataset, producer::Root::unconfined()),
                                producer::Root::unconfined());
  folder.write("x.npy", npy({{1}, {2}, {3}}));
  check_error([&] { static_cast<void>(reader.read({0, 0, 2})); }, "changed");
}

}  // namespace
}  // namespace glmfeed::test
