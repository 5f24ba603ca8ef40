#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

Loaded load_svm(const std::string& content) {
  Folder folder;
  return load({.paths = {folder.write("t.svm", content)}, .missing = data::Missing::drop});
}

TEST_CASE("Index j is column j, however the line is spelled") {
  const char* text = GENERATE("-1 1:0.5 3:2\n1\n+1 0:7\n",
                              "# note 9:9\n-1\t3:2 1:.5 # 8:8\r\n\n1 \n1 qid:77 0:+7e0");
  const Loaded loaded = load_svm(text);
  CHECK(loaded.x == Matrix{{0, 0.5, 0, 2}, {0, 0, 0, 0}, {7, 0, 0, 0}});
  CHECK(loaded.y == Matrix{{-1}, {1}, {1}});
  CHECK(loaded.manifest.sparse_values == 3);
}

TEST_CASE("Long lines of plain and unusual entries are read alike") {
  const std::vector<std::string> spellings{"1", "-2.5", "0.08578909999999999", "+3", "4e1", ".5"};
  std::string text;
  Matrix expected(40, std::vector<double>(300));
  for (size_t row = 0; row < expected.size(); ++row) {
    text += row % 3 == 0 ? "1 qid:12" : "0";
    for (size_t j = 299 % (row + 1); j < 300; j += row + 1) {
      const std::string& value = spellings[row < 2 ? 0 : (j / (row + 1) + row) % spellings.size()];
      text += fmt::format("{}{:0{}}:{}", j % 7 == 3 ? " \t" : " ", j, 1 + row % 10, value);
      expected[row][j] = std::stod(value);
    }
    text += '\n';
  }
  CHECK(load_svm(text).x == expected);
}

TEST_CASE("The widest shard sets the width") {
  Folder folder;
  CHECK(load({.paths = {folder.write("a.svm", "1 1:1\n"), folder.write("b.svm", "0 2:5\n")}}).x ==
        Matrix{{0, 1, 0}, {0, 0, 5}});
}

TEST_CASE("A sparse row with a missing value is dropped") {
  CHECK(load_svm("1 0:1\n0 0:2 1:nan\n1 1:3\n").x == Matrix{{1, 0}, {0, 3}});
}

TEST_CASE("Sparse batches are cut by their size") {
  std::string text;
  for (int row = 0; row < 40'000; ++row) text += "1 1:1 2:2\n";
  Folder folder;
  const Loaded loaded = load({.paths = {folder.write("t.svm", text)}, .batch_bytes = 400'000});
  CHECK(loaded.x.size() == 40'000);
  CHECK(loaded.batches[0].bytes() >= 400'000);
  CHECK(loaded.batches[0].bytes() < 700'000);
}

TEST_CASE("A bad LIBSVM line is named") {
  const auto refusal = GENERATE(table<std::string, std::string>({
      {"1 1:1\nyes 1:1\n", R"(t.svm:2: the label "yes" is not a number)"},
      {"1 1:1 2\n", R"(t.svm:1: "2" is not index:value)"},
      {"1 -1:1\n", R"("-1:1" is not index:value)"},
      {"1 4:1x\n", R"(index 4: "1x" is not a number)"},
      {"1 4:\n", R"(index 4: "" is not a number)"},
      {"1 4:1 2:1 4:2\n", "index 4 stands twice"},
      {"1 99999999999999999999999:1\n", "above the limit"},
      {"1 4:inf\n", "t.svm:1: index 4: the value is infinite"},
  }));
  check_error([&] { load_svm(std::get<0>(refusal)); }, std::get<1>(refusal));
}

}  // namespace
}  // namespace glmfeed::test
