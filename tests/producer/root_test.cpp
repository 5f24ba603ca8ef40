#include "producer/storage/root.hpp"

#include <filesystem>

#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

using Names = std::vector<std::string>;

bool is_csv(const std::string& name) { return name.ends_with(".csv"); }

TEST_CASE("Folders and globs expand in byte order, without other files") {
  Folder folder;
  for (const char* name :
       {"d/b.csv", "d/a.csv", "d/sub/c.csv", "d/notes.txt", "d/.hidden.csv", "e[1].csv"}) {
    folder.write(std::string("r[x]/") + name, "");
  }
  const producer::Root root = producer::Root::confined_to({folder.path("r[x]")});
  CHECK(root.expand({"d"}, is_csv) == Names{"d/a.csv", "d/b.csv", "d/sub/c.csv"});
  CHECK(root.expand({"d/*.csv", "e[1].csv"}, is_csv) == Names{"d/a.csv", "d/b.csv", "e[1].csv"});
  check_error([&] { static_cast<void>(root.expand({"*.svm"}, is_csv)); }, "no file matches");
  check_error([&] { static_cast<void>(root.expand({"f.csv"}, is_csv)); },
              "f.csv: there is no such file");
}

TEST_CASE("Nothing outside the root can be named") {
  Folder folder;
  const std::string outside = folder.write("root-other/secret.csv", "");
  folder.write("root/inside.csv", "");
  std::filesystem::create_symlink(outside, folder.path("root/link.csv"));
  const producer::Root root = producer::Root::confined_to({folder.path("root")});
  for (const std::string& name : Names{outside, "../root-other/secret.csv", "link.csv",
                                       "absent/../link.csv", "../*/*.csv", "*.csv"}) {
    check_error([&] { static_cast<void>(root.expand({name}, is_csv)); },
                "outside the producer's root");
  }
  CHECK(root.expand({folder.path("root/inside.csv")}, is_csv).size() == 1);
}

TEST_CASE("A link may lead from one root to another") {
  Folder folder;
  folder.write("first/own.csv", "");
  std::filesystem::create_symlink(folder.write("second/a.csv", ""), folder.path("first/link.csv"));
  const producer::Root root =
      producer::Root::confined_to({folder.path("first"), folder.path("second")});
  CHECK(root.expand({"link.csv"}, is_csv) == Names{"link.csv"});
  CHECK(root.expand({"link.csv", folder.path("second")}, is_csv) ==
        Names{folder.path("second/a.csv")});
  check_error([&] { static_cast<void>(root.expand({"a.csv"}, is_csv)); }, "no such file");
}

TEST_CASE("A URL lies under a root only by whole segments of the same origin") {
  const producer::Root root =
      producer::Root::confined_to({"s3://b/data/", "https://host.test/my%20data"});
  const auto resolved = [&](const std::string& name) { return root.canonical(name); };
  CHECK(resolved("x/./../a%20b") == "s3://b/data/a%20b");
  CHECK(resolved("s3://b/data/") == "s3://b/data");
  CHECK(resolved("HTTPS://Host.test:443/my data/x") == "https://host.test/my%20data/x");
  for (const std::string& name :
       Names{"s3://b/data2/x", "s3://b2/data/x", "s3://b", "s3://b/data/../x", "s3://b/../b/data/x",
             "../x", "/data/x", "http://host.test/my%20data/x", "https://host.test:444/my%20data/x",
             "https://host.test.other.test/my%20data/x", "https://host.test@other.test/my%20data/x",
             "https://other.test#@host.test/my%20data/x", "https://host.test/my%20data%2Fx",
             "https://host.test/my%20data/%2e%2E/x", "https://host.test/my%20data/..%2fx",
             "https://host.test/my%20data/%252e%252e/x", "https://host.test/my%20data/..\\x",
             "https://host.test/my%20data/..;/x"}) {
    INFO(name);
    check_error([&] { resolved(name); }, "root");
  }
}

}  // namespace
}  // namespace glmfeed::test
