// Runs a fuzz target without libFuzzer, which needs clang: on its seeds, and on a fixed series of
// blind mutations of them. Usage: GLMFEED_FUZZ=TARGET glmfeed_mutate FOLDER_OF_SEEDS RUNS
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "base/whole_file.hpp"
#include "fuzz/harness.hpp"

namespace {

// Changes a byte, removes a run of bytes, or inserts a run of another input.
void mutate(std::string& input, const std::string& other, std::mt19937_64& random) {
  const size_t at = random() % (input.size() + 1);
  const size_t length = 1 + random() % 8;
  switch (random() % 3) {
    case 0:
      input.replace(at, 1, 1, static_cast<char>(random()));
      break;
    case 1:
      input.erase(at, length);
      break;
    default:
      input.insert(at, other, random() % (other.size() + 1), length);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const std::set<std::filesystem::path> paths(std::filesystem::directory_iterator(argv[1]), {});
  std::vector<std::string> seeds;
  seeds.reserve(paths.size());
  for (const auto& path : paths) seeds.push_back(glmfeed::read_whole_file(path));
  if (seeds.empty()) return 2;
  std::mt19937_64 random(0);  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  for (size_t run = 0; run < std::stoul(argv[2]); ++run) {
    std::string input = seeds[run % seeds.size()];
    for (size_t edits = run < seeds.size() ? 0 : 1 + random() % 3; edits > 0; --edits) {
      mutate(input, seeds[random() % seeds.size()], random);
    }
    std::ofstream("last-input") << input;  // What to look at after a crash.
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
