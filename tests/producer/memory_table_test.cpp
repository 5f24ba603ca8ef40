#include <cmath>

#include "producer/formats/spikes/covariates.hpp"
#include "producer/formats/spikes/intervals.hpp"
#include "producer/formats/spikes/spike_files.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

using Levels = std::vector<std::string>;

// Every `step`-th item of a vector, which must outlive it.
template <class Item>
producer::MemoryArray lent(data::DType dtype, const std::vector<Item>& items, int64_t step = 1) {
  return {dtype,
          reinterpret_cast<const std::byte*>(items.data()),
          {std::ssize(items) / step},
          {step * data::size_of(dtype)}};
}

producer::MemoryArray lent_codes(const std::vector<int32_t>& codes, Levels levels) {
  producer::MemoryArray array = lent(data::DType::int32, codes);
  array.levels = std::move(levels);
  return array;
}

producer::Root root_with(producer::MemoryTable table) {
  const auto memory = std::make_shared<producer::Memory>();
  memory->items["<X>"] = std::move(table);
  return producer::Root::unconfined().with(memory);
}

Loaded load_table(producer::MemoryTable table, data::Dataset dataset) {
  dataset.paths = {"<X>"};
  return load(dataset, mebibyte, root_with(std::move(table)));
}

TEST_CASE("A table in memory gives the inputs and rows of the same CSV") {
  const std::vector<float> ages{1.5, 0, NAN, 0, 3, 0, 4, 0, 5, 0, 6, 0};
  const std::vector<int16_t> sizes{10, 7, 9, 10, 100, 8};
  const std::vector<uint8_t> owners{1, 0, 0, 1, 1, 0};
  const std::vector<int32_t> zones{3, 1, 0, -1, 3, 4};
  const std::vector<int32_t> answers{0, 1, 1, 0, 1, 0};
  const std::vector<double> weights{1, 1, 2, 1, 0.5, 0};
  const producer::MemoryTable table{
      {{"age", lent(data::DType::float32, ages, 2)},
       {"size", lent(data::DType::int16, sizes)},
       {"owner", lent(data::DType::boolean, owners)},
       {"zone", lent_codes(zones, {"west", "up", "unused", "east", "down"})},
       {"y", lent_codes(answers, {"stay", "leave"})},
       {"w", lent(data::DType::float64, weights)}}};
  Folder folder;
  const data::Dataset dataset{
      .paths = {folder.write(
          "t.csv",
          "age,size,owner,zone,y,w\n1.5,10,True,east,stay,1\n,7,False,up,leave,1\n"
          "3,9,False,west,leave,2\n4,10,True,,stay,1\n"
          "5,100,True,east,leave,0.5\n6,8,False,down,stay,0\n")},
      .targets = {"Y"},
      .missing = data::Missing::drop,
      .batch_rows = GENERATE(0, 4),
      .categorical = {"size"},
      .weight = "w"};
  const Loaded own = load_table(table, dataset);
  const Loaded text = load(dataset);
  CHECK(own.x == Matrix{{1.5, 1}, {3, 0}, {5, 1}});
  CHECK(own.y == text.y);
  CHECK(own.manifest.inputs.back().levels == Levels{"east", "west"});
  REQUIRE(own.manifest.schema == text.manifest.schema);
  for (size_t i = 0; i < own.manifest.inputs.size(); ++i) {
    CHECK(own.manifest.inputs[i].kind == text.manifest.inputs[i].kind);
    CHECK(own.manifest.inputs[i].levels == text.manifest.inputs[i].levels);
  }
  REQUIRE(own.batches.size() == text.batches.size());
  for (size_t i = 0; i < own.batches.size(); ++i) {
    CHECK(rows_of(own.batches[i], "k") == rows_of(text.batches[i], "k"));
    CHECK(rows_of(own.batches[i], "w") == rows_of(text.batches[i], "w"));
  }
}

TEST_CASE("A level that first comes late in a table in memory is found") {
  std::vector<int32_t> codes(100'000);
  std::vector<double> y(codes.size());
  codes[80'000] = 1;
  codes[90'000] = codes[99'999] = 2;
  y[80'000] = y[90'000] = NAN;
  const Loaded loaded = load_table(
      {{{"c", lent_codes(codes, {"None", "b", "NA"})}, {"y", lent(data::DType::float64, y)}}},
      {.targets = {"y"}, .missing = data::Missing::drop});
  CHECK(loaded.manifest.inputs[1].levels == Levels{"NA", "None"});
}

TEST_CASE("A model's levels match a table's numbers by value") {
  std::vector<double> doses{2, 0.5, NAN};
  const producer::MemoryTable table{{{"dose", lent(data::DType::float64, doses)}}};
  const data::Dataset dataset{
      .features = {"dose"},
      .for_model = true,
      .known_inputs = {{"dose", data::Role::feature, data::InputKind::category, {"0.50", "2"}}}};
  CHECK(rows_of(load_table(table, dataset).batches[0], "k") == Matrix{{1}, {0}, {-1}});
  doses[2] = 3;
  check_error([&] { load_table(table, dataset); },
              R"(<X>: row 2, column "dose": the level "3.0" was not seen)");
}

TEST_CASE("A faulty table in memory is refused by its column") {
  const std::vector<double> values{1, INFINITY};
  const std::vector<int32_t> codes{0, 2};
  const auto refuses = [&](const producer::MemoryArray& column, const std::string& part) {
    const producer::MemoryTable table{{{"a", lent(data::DType::int32, codes)}, {"b", column}}};
    check_error([&] { load_table(table, {.missing = data::Missing::drop}); }, part);
  };
  refuses(lent(data::DType::float64, values), R"(<X>: row 1, column "b": the value is infinite)");
  refuses(lent(data::DType::float64, values, 2),
          R"(<X>: column "b" has 1 rows, but the first has 2)");
  refuses(lent_codes(codes, {"p", "q"}), R"(column "b": the code 2 is none of its 2 levels)");
}

TEST_CASE("Every level of a unit column in memory is a unit") {
  std::vector<double> times(70'000, 0.25);
  std::vector<int32_t> units(times.size(), 2);
  times.back() = 1.5;
  units.back() = 0;
  units[5] = -1;
  const producer::Root root = root_with({{{"time", lent(data::DType::float64, times)},
                                          {"unit", lent_codes(units, {"7.0", "3", "12"})}}});
  const producer::SpikeList list = producer::read_spikes({.paths = {"<X>"}}, root);
  REQUIRE(list.units.size() == 3);
  CHECK(list.units[1].id == "3");
  CHECK(list.spikes.size() == 69'999);
  CHECK(list.units[list.spikes.front().unit].id == "12");
  CHECK(list.units[list.spikes.back().unit].id == "7");
  CHECK(list.spikes.back().time == 1'500'000'000);
}

TEST_CASE("Intervals and covariates are read from memory") {
  const std::vector<double> starts{4, 0};
  const std::vector<int64_t> ends{6, 2};
  const producer::MemoryArray start = lent(data::DType::float64, starts);
  const producer::MemoryArray end = lent(data::DType::int64, ends);
  std::vector<data::FileEntry> files;
  const auto intervals =
      producer::read_intervals("<X>", {}, root_with({{{"start", start}, {"end", end}}}), files);
  REQUIRE(intervals.size() == 2);
  CHECK(intervals[1].end == 6'000'000'000);

  const producer::Covariates covariates({.bin_ns = 1'000'000'000, .covariates = "<X>"}, {}, {},
                                        root_with({{{"time", start}, {"speed", end}}}));
  CHECK(covariates.read(0, 2).values.as<double>()[1] == 3.5);
}

}  // namespace
}  // namespace glmfeed::test
