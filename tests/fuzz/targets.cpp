// A libFuzzer target for each parser and for the wire decoder. GLMFEED_FUZZ names the one to run.
#include <cstdlib>
#include <map>

#include "api/field_table.hpp"
#include "api/glmfeed.hpp"
#include "api/grid.hpp"
#include "api/identity.hpp"
#include "api/local_producers.hpp"
#include "api/spelling.hpp"
#include "base/checksum.hpp"
#include "base/whole_file.hpp"
#include "design/basis.hpp"
#include "fuzz/harness.hpp"
#include "producer/storage/aws_files.hpp"
#include "producer/storage/key_fetch.hpp"
#include "producer/storage/url.hpp"
#include "report/html/pages.hpp"
#include "trainer/model/model_file.hpp"
#include "wire/bundle.hpp"
#include "wire/codec.hpp"

namespace glmfeed::fuzz {
namespace {

// Inputs of several parts have this between them.
std::vector<std::string_view> parts_of(std::string_view input) {
  constexpr std::string_view separator = "@@@@";
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos;) {
    parts.push_back(input.substr(0, end = input.find(separator)));
    input.remove_prefix(std::min(input.size(), parts.back().size() + separator.size()));
  }
  return parts;
}

void fuzz_csv(std::string_view input) {
  data::Dataset dataset{.paths = {write_file("t.csv", input)}, .batch_rows = 3};
  if (input.size() % 2 == 0) dataset.targets = {"y"};
  if (input.size() % 3 == 0) dataset.missing = data::Missing::drop;
  if (input.size() % 5 == 0) dataset.categorical = {"a"};
  read_dataset(dataset);
}

void fuzz_libsvm(std::string_view input) {
  read_dataset(
      {.paths = {write_file("t.svm", input)}, .missing = data::Missing::drop, .batch_rows = 3});
}

void fuzz_npy(std::string_view input) {
  read_dataset(
      {.paths = {write_file("t.npy", input)}, .missing = data::Missing::drop, .batch_rows = 3});
}

void fuzz_zarr(std::string_view input) {
  const auto parts = parts_of(input);
  const bool is_new = parts[0].find("node_type") != std::string_view::npos;
  const std::string path = write_file(is_new ? "3/zarr.json" : "2/.zarray", parts[0]);
  write_file(is_new ? "3/c/0/0" : "2/0.0", parts.back());
  data::Dataset dataset{.paths = {path.substr(0, path.rfind('/'))}, .batch_rows = 3};
  if (parts[0].find("units") != std::string_view::npos) dataset.patches.emplace();
  read_dataset(dataset);
}

void fuzz_spikes(std::string_view input) {
  const auto parts = parts_of(input);
  data::SpikeOptions spikes{.bin_ns = 100'000'000, .basis = design::make_basis("bspline:4", 5, "")};
  if (input.find("sample_rate") != std::string_view::npos && parts.size() == 4) {
    const std::string path = write_file("phy/params.py", parts[0]);
    write_file("phy/cluster_group.tsv", parts[1]);
    write_file("phy/spike_times.npy", parts[2]);
    write_file("phy/spike_clusters.npy", parts[3]);
    read_dataset({.paths = {path.substr(0, path.rfind('/'))}, .batch_rows = 9, .spikes = spikes});
    return;
  }
  if (parts.size() > 1) spikes.intervals = write_file("intervals.csv", parts[1]);
  if (parts.size() > 2) spikes.covariates = write_file("covariates.csv", parts[2]);
  read_dataset({.paths = {write_file("spikes.csv", parts[0])},
                .missing = data::Missing::drop,
                .batch_rows = 9,
                .spikes = spikes});
}

void fuzz_model(std::string_view input) {
  report::model_page(trainer::parse_model(input, "model.json"), api::speller(api::Spelling::flags));
}

void fuzz_wire(std::string_view input) {
  wire::Frames frames;
  for (const std::string_view part : parts_of(input)) frames.push_back(Bytes::copy_of(part));
  frames = wire::unbundle(frames).back();
  if (input.find("hello") != std::string_view::npos) {
    wire::decode_hello(frames[0]);
  } else if (input.find("seconds") == std::string_view::npos) {
    wire::decode_order(frames[0]);
  } else {
    const wire::Answer answer = wire::decode_answer(frames, {16 * mebibyte});
    if (const auto* manifest = std::get_if<data::Manifest>(&answer.result)) {
      static_cast<void>(data::Catalog(*manifest).largest_batch_bytes());
    }
  }
}

// A query's description, which a producer then answers at coefficients of 0.
void fuzz_query(std::string_view input) {
  static const Data data = read_dataset(
      {.paths = {write_file("q.csv", "a,b,y\n1,u,0\n2,v,1\n4,w,1\n3,u,2\n")}, .targets = {"y"}});
  const Bytes zeros = Bytes::copy_of("");
  api::back_end_query_handler()(data.catalog)
      ->sum({.batch = data.first_batch,
             .is_checked = input.size() % 2 == 0,
             .query = std::make_shared<wire::Broadcast>(
                 wire::Broadcast{0, {Bytes::copy_of(input), zeros}}),
             .coefficients = std::make_shared<wire::Broadcast>(wire::Broadcast{1, {zeros}})});
}

void fuzz_formula(std::string_view input) {
  static const std::string path = write_file(
      "f.csv",
      "y,a,b,g,h\n1,1,0.5,u,true\n0,2,,v,false\n3,4,2.5,w,true\n2,3,-1,u,false\n5,7,9,,true\n");
  read_dataset({.paths = {path},
                .missing = data::Missing::drop,
                .batch_rows = 3,
                .formula = data::FormulaSpec{std::string(input), input.size() % 2 == 0}});
}

void fuzz_url(std::string_view input) {
  const auto parts = parts_of(input);
  const producer::Url root = producer::Url::parse(parts[0]);
  const producer::Url member = root.member(parts.back());
  if (root.contains(member) && member.path.size() < root.path.size()) std::abort();
}

// The input is a checkpoint without its digest, which is added so that the content is read. The
// resuming fit takes each of the seeds' flags that occurs in the input.
void fuzz_checkpoint(std::string_view input) {
  static const std::string table = write_file("k.csv", read_whole_file(GLMFEED_CLAIMS));
  api::Texts flags;
  for (const char* flag : {"--family=poisson", "--family=negative-binomial", "--family=multinomial",
                           "--solver=lbfgs", "--alpha=0.01", "--l1-ratio=1"}) {
    if (input.find(flag) != std::string_view::npos) flags.emplace_back(flag);
  }
  api::FitSpec spec = api::read_saved_flags(flags);
  spec.data = {table};
  spec.target = {"n"};
  spec.threads = 1;
  spec.device = "cpu";
  spec.max_passes = 5;
  spec.checkpoint = write_file("checkpoint", std::string(input) + digest_of(input));
  try {
    api::Session().fit(spec);
  } catch (const api::InputError&) {
    return;
  } catch (const api::RunError&) {
    return;
  }
}

void fuzz_search(std::string_view input) {
  trainer::to_json(trainer::load_search(write_file("search.json", input)));
}

// The values of flags, a flag in each part. Nothing is opened.
void fuzz_flags(std::string_view input) {
  const auto parts = parts_of(input);
  if (parts[0].find("://") != std::string_view::npos) wire::Address::parse(parts[0], "listen");
  api::TuneSpec spec = api::read_saved_flags({parts.begin() + 1, parts.end()});
  const api::FieldList fields = api::fields_of(spec);
  api::check_fields(fields);
  api::make_settings(spec.grid, fields, spec.trials, 0);
}

void fuzz_aws(std::string_view input) {
  producer::AwsProfile profile;
  producer::add_aws_profile(write_file("config", input), "lab", profile);
  producer::parse_iso_time(profile["expiration"]);
}

}  // namespace
}  // namespace glmfeed::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace glmfeed::fuzz;
  static const auto target = [] {
    const std::map<std::string, void (*)(std::string_view)> all{{"csv", fuzz_csv},
                                                                {"libsvm", fuzz_libsvm},
                                                                {"npy", fuzz_npy},
                                                                {"zarr", fuzz_zarr},
                                                                {"spikes", fuzz_spikes},
                                                                {"model", fuzz_model},
                                                                {"wire", fuzz_wire},
                                                                {"query", fuzz_query},
                                                                {"url", fuzz_url},
                                                                {"formula", fuzz_formula},
                                                                {"checkpoint", fuzz_checkpoint},
                                                                {"search", fuzz_search},
                                                                {"flags", fuzz_flags},
                                                                {"aws", fuzz_aws}};
    const char* name = std::getenv("GLMFEED_FUZZ");
    return all.at(name == nullptr ? "csv" : name);
  }();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const glmfeed::Error&) {
    return 0;
  }
  return 0;
}
