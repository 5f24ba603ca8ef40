#include <algorithm>
#include <cmath>

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

Loaded load_csv(const std::string& content, data::Dataset dataset = {.targets = {"y"}}) {
  Folder folder;
  dataset.paths = {folder.write("t.csv", content)};
  return load(dataset);
}

TEST_CASE("Ordinary spellings of a table give the same numbers") {
  const char* text = GENERATE(
      "a,y,b\n1.5,0,-2\n3e2,1,4\n", "a,y,b\r\n1.5,0,-2\r\n3e2,1,4",
      "\xef\xbb\xbf"
      "a,y,b\n1.5,0,-2\n300,1,4\n",
      "a\ty\tb\n1.5\t0\t-2\n300\t1\t4\n", "a;y;b\n1.5;0;-2\n300;1;4\n",
      "\n a , Y , b\n\n 1.5 , 0 , -2\n,,\n+300,1,4\n\n",
      "\"a\",\"y\",\"b\"\n\"1.5\",\"0\",\"-2\"\n\"300\",\"1\",\"4\"\n",
      ",a,y,b\n0,1.5,0,-2\n1,300,1,4\n", "a,y,b,\n1.5,False,-2,\n300,TRUE,4,\n",
      "\"a\",\"y\",\"b\"\n\"1\",1.5,0,-2\n\"2\",300,1,4\n", "sep=;\ra;y;b\r1,5;0;-2\r300;1;4\r",
      "Made by,me,today\n,,\na,y,b\n\"1,5\",0,\u22122\n300,1,4\n",
      "a,y,b\r1.5,0,-2\n300\u00a0,1,4\r\n", ",,a,y,b\n,,1.5,0,-2\n,,300,1,4\n",
      "a,y,b\n1.5,0,-2\na,y,b\n300,1,4\n", ",Unnamed: 0,a,y,b\n0,0,1.5,0,-2\n1,1,300,1,4\n",
      "a|y|b\n1.5|0|-2\n300|1|4\n\x1a");
  INFO(text);
  const Loaded loaded = load_csv(text);
  CHECK(loaded.manifest.feature_names == std::vector<std::string>{"a", "b"});
  CHECK(loaded.x == Matrix{{1.5, -2}, {300, 4}});
  CHECK(loaded.y == Matrix{{0}, {1}});
}

TEST_CASE("Columns that are not chosen may hold any text") {
  const Loaded loaded = load_csv("name,b,y,a\n\"Doe, \"\"J\"\"\",1,2,3\n",
                                 {.targets = {"y"}, .features = {"a", "b"}});
  CHECK(loaded.x == Matrix{{3, 1}});
}

TEST_CASE("Rows do not depend on where chunks and batches are cut") {
  std::string text = "a,y\n";
  Matrix expected;
  for (int row = 0; row < 9000; ++row) {
    text += fmt::format("{}.000000000000,1\r\n{}", row, row % 7 == 0 ? "\r\n" : "");
    expected.push_back({static_cast<double>(row)});
  }
  Folder folder;
  const int64_t batch_rows = GENERATE(997, 9000);
  const Loaded loaded =
      load({.paths = {folder.write("t.csv", text)}, .targets = {"y"}, .batch_rows = batch_rows},
           GENERATE(19, 4096, mebibyte));
  CHECK(loaded.x == expected);
  CHECK(loaded.batches[0].rows() == batch_rows);
  CHECK(loaded.batches.back().position_of(loaded.batches.back().rows() - 1) == 1 + 9000 + 1286);
}

TEST_CASE("A line break in a quoted cell may lie wherever a chunk ends") {
  // Read from inside, the first looks like rows, and the second swaps inside and outside for good.
  const std::string note =
      GENERATE("\"\n7,7,7\n8,8,8\"", "\"ends\n\"", "\"\"\"\n\"\"\n\"", "5\" disk");
  std::string text = "a,note,y\n";
  Matrix expected;
  for (int row = 0; row < 30; ++row) {
    text += fmt::format("{},{},1\n", row, note);
    expected.push_back({static_cast<double>(row)});
  }
  Folder folder;
  const int64_t chunk_bytes = GENERATE(1, 2, 5, 13, 40);
  INFO(note << " in chunks of " << chunk_bytes);
  const Loaded loaded = load({.paths = {folder.write("t.csv", text)},
                              .targets = {"y"},
                              .features = {"a"},
                              .batch_rows = 29},
                             chunk_bytes);
  CHECK(loaded.x == expected);
  CHECK(loaded.batches[1].position_of(0) == 2 + 29 * (1 + std::ranges::count(note, '\n')));
}

TEST_CASE("Separators of thousands are read where the file shows which they are") {
  CHECK(load_csv("a;y\n1.234;0,5\n1.234.567;1\n").x == Matrix{{1234}, {1234567}});
  CHECK(load_csv("a,y\n\"1,234\",0.5\n\"12,34,567\",1\n").x == Matrix{{1234}, {1234567}});
  CHECK(load_csv("a;y\n1,234;0,5\n1 000,5;1\n").x == Matrix{{1.234}, {1000.5}});
  CHECK(load_csv("a,y\n1.234,0\n").x == Matrix{{1.234}});
  check_error([] { load_csv("a;y\n1.234;0\n"); }, "could be 1.234 or 1234; give [[decimal=.]]");
  check_error([] { load_csv("a,y\n\"1,234\",0\n"); }, "could be 1234 or 1.234; give [[decimal=.]]");
  CHECK(load_csv("a;y\n1.234;0\n", {.targets = {"y"}, .csv = {.decimal = ","}}).x ==
        Matrix{{1234}});
}

TEST_CASE("A few odd cells never turn decimals into thousands") {
  const std::string lists = "a,list,y\n1.234,\"1,2\",1\n2.500,\"3,4\",2\n";
  CHECK(load_csv(lists, {.targets = {"y"}, .excluded = {"list"}}).x == Matrix{{1.234}, {2.5}});
  const Loaded levels = load_csv(lists, {.targets = {"y"}, .categorical = {"list"}});
  CHECK(levels.x == Matrix{{1.234}, {2.5}});
  CHECK(levels.manifest.inputs[2].levels == std::vector<std::string>{"1,2", "3,4"});
  check_error([] { load_csv("a,y\n1.234,1\n2.500,2\n\"3,1\",4\n"); }, "[[decimal=.]]");
  Folder folder;
  folder.write("1.tsv", "a\ty\n1.234\t1,5\n");
  folder.write("2.tsv", "a\ty\n1.234\t1\n");
  check_error([&] { load({.paths = {folder.path()}, .targets = {"y"}}); }, "2.tsv:2: column \"a\"");
}

TEST_CASE("A row of totals is refused until skip_footer settles it") {
  const std::string text = ",a,y\n0,1,2\n1,3,4\n,,\nTotal,4,6\n\n";
  check_error([&] { load_csv(text); }, "[[skip_footer=1]]");
  CHECK(load_csv(text, {.targets = {"y"}, .csv = {.skip_footer = 1}}).x == Matrix{{1}, {3}});
  CHECK(load_csv(text, {.targets = {"y"}, .csv = {.skip_footer = 0}}).x == Matrix{{1}, {3}, {4}});
}

TEST_CASE("Only a whole number's twin with a point is the same level") {
  const Loaded loaded = load_csv("y\n250.10\n250.1\n9.0\n9\n010\n10\n.\n", {.categorical = {"y"}});
  CHECK(loaded.manifest.inputs[0].levels ==
        std::vector<std::string>{"9", "010", "10", "250.1", "250.10"});
}

TEST_CASE("An accent is the same however it is stored") {
  const Loaded loaded = load_csv("a,y\nZu\u0308rich,1\nZ\u00fcrich,1\nZ\xfcrich,1\n");
  CHECK(loaded.manifest.inputs[1].levels == std::vector<std::string>{"Z\u00fcrich"});
}

TEST_CASE("Labels that look like numbers, or like each other, get a warning") {
  const auto example = GENERATE(
      table<std::string, std::string>({{"a,y\nOslo,1\nOSLO,1\n", "in several letter cases"},
                                       {"a,y\n5%,1\n6%,1\n7%,1\n8%,1\n", "look like numbers"}}));
  const std::vector<std::string> warnings = load_csv(std::get<0>(example)).manifest.warnings;
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].find(std::get<1>(example)) != std::string::npos);
}

TEST_CASE("The flags settle a header that cannot be found") {
  const data::Dataset dataset{.csv = {.delimiter = ":", .skip_rows = 1}};
  CHECK(load_csv("a:b\nc:d\n1:2\n", dataset).manifest.feature_names ==
        std::vector<std::string>{"c", "d"});
}

TEST_CASE("Truth values are one column in any letter case, and yes and no are levels") {
  CHECK(load_csv("a,y\nYes,1\nno,1\n").x == Matrix{{1}, {0}});
  CHECK(load_csv("a,y\nTRUE,1\nf,1\n").x == Matrix{{1}, {0}});
  CHECK(load_csv("a,y\nYes,1\nno,1\nYES,1\n").x == Matrix{{1}, {0}, {1}});
  CHECK(load_csv("a,y\nyes,1\nno,1\n").manifest.inputs[1].levels ==
        std::vector<std::string>{"no", "yes"});
}

TEST_CASE("Input past a limit is refused") {
  check_error([] { load_csv("a,y\n1,2\n" + std::string(65 * mebibyte, '1')); },
              "t.csv:3: the line is longer than the limit of 64 MiB");
  check_error([] { load_csv("y" + std::string(1'000'000, ',') + "\n"); }, "the limit is 1000000");
}

TEST_CASE("Shards are matched by name") {
  Folder folder;
  folder.write("1.csv", "a,b,y\n1,2,3\n");
  folder.write("0.csv", "");
  folder.write("2.csv", "a,b,y\n");
  folder.write("3.tsv", "Y\tB\tA\n6\t5\t4\n");
  const data::Dataset dataset{.paths = {folder.path()}, .targets = {"y"}};
  CHECK(load(dataset).x == Matrix{{1, 2}, {4, 5}});
  folder.write("4.csv", "a,b,c,y\n1,2,3,4\n");
  check_error([&] { load(dataset); }, "4.csv: the column \"c\" is not in");
  folder.write("4.csv", "a,y\n1,2\n");
  check_error([&] { load(dataset); }, "4.csv: there is no column \"b\"");
}

TEST_CASE("Missing values are kept, dropped or named") {
  const std::string text = "a,y\n1,2\n\nNA,3\n4,\n5,6\nNaN,7\n";
  CHECK(std::isnan(load_csv(text).x[1][0]));
  const Loaded dropped = load_csv(text, {.targets = {"y"}, .missing = data::Missing::drop});
  CHECK(dropped.x == Matrix{{1}, {5}});
  CHECK(dropped.batches[0].dropped == 3);
  CHECK(dropped.batches[0].position_of(1) == 6);
  check_error([&] { load_csv(text, {.targets = {"y"}, .missing = data::Missing::error}); },
              "t.csv:4: column \"a\": the value is missing");
}

TEST_CASE("A bad table is refused with its line and column") {
  const auto refusal = GENERATE(table<std::string, std::string>({
      {"a,y\n1,2\n\n3x,4\n", R"(t.csv:4: column "a": "3x" is not a number)"},
      {"a,y\n1,2\n5,2\ntrue,4\n", R"(t.csv:4: column "a": "true" is not a number)"},
      {"a;y\n1,5;2\n2,5;2\n3.5;4\n", R"("3.5" is not a number with a decimal comma)"},
      {"a,y\n1,2\n3\n", "t.csv:3: the row has 1 cells, but the header in line 1 has 2"},
      {"a,y\n1,2\n3,4,5\n", "t.csv:3: the row has 3 cells"},
      {"a,y\n1,2\n-inf,4\n", R"(t.csv:3: column "a": the value is infinite)"},
      {"a,y\n1,2\n1e999,4\n", R"(t.csv:3: column "a": the value is infinite)"},
      {"a,y\n\"1,2\n", "t.csv:2: a quote is not closed"},
      {"a,b,y\n1,,2\n", "missing in every row; leave it out with [[exclude=b]]"},
      {"Model of,y\na,y\n1,2\n3,4\n", "give [[skip_rows=1]]"},
      {"a,a,y\n1,2,3\n", "both named \"a\""},
      {"a,b\n1,2\n", R"(no column "y"; line 1 names the columns "a", "b")"},
      {"1.5,2\n3,4\n", "must name the columns"},
      {"", "the file is empty"},
  }));
  check_error(
      [&] { load_csv(std::get<0>(refusal), {.targets = {"y"}, .missing = data::Missing::drop}); },
      std::get<1>(refusal));
}

}  // namespace
}  // namespace glmfeed::test
