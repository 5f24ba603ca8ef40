#include "data/manifest.hpp"

#include "support/catch.hpp"

namespace glmfeed::test {
namespace {

data::Manifest three_files() {
  data::Manifest manifest;
  manifest.schema = {{"x", data::DType::float32, data::Layout::dense, {2, 3}}};
  manifest.files = {{.path = "a", .rows = 10}, {.path = "empty"}, {.path = "b", .rows = 5}};
  manifest.batch_rows = 4;
  return manifest;
}

TEST_CASE("Batches end with their file") {
  const data::Catalog catalog(three_files());
  CHECK(catalog.batches() == 5);
  CHECK(catalog.place(2).rows == 2);
  CHECK(catalog.place(4).file == 2);
  CHECK(catalog.place(4).file_row == 4);
  CHECK(catalog.place(4).first_row == 14);
  CHECK(catalog.batch_of_row(9) == 2);
  CHECK(catalog.batch_of_row(10) == 3);
  CHECK(catalog.manifest().bytes() == 360);
  check_error([&] { static_cast<void>(catalog.place(5)); }, "no batch 5", Fault::run);
}

TEST_CASE("A manifest with impossible counts is refused") {
  data::Manifest manifest = three_files();
  SECTION("no batch size") { manifest.batch_rows = 0; }
  SECTION("negative rows") { manifest.files[0].rows = -1; }
  SECTION("names for other columns") { manifest.feature_names = {"one"}; }
  SECTION("text without spans") { manifest.text = true; }
  check_error([&] { manifest.check(); }, "the manifest has", Fault::run);
}

}  // namespace
}  // namespace glmfeed::test
