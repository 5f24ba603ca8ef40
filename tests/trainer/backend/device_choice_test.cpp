// Which device `auto` takes, from shapes and the cards' published rates.
#include "api/expected_work.hpp"
#include "design/basis.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "trainer/backend/device/time_estimate.hpp"

namespace glmfeed::test {
namespace {

trainer::InstalledCard h100() { return {"H100", 90, 33.5e12, 3.35e12, 80e9, 67e12}; }
trainer::InstalledCard l4() { return {"L4", 89, 0.47e12, 0.3e12, 24e9, 30e12}; }

data::Manifest table_shape(int64_t rows, int64_t columns,
                           data::Layout layout = data::Layout::dense) {
  data::Manifest manifest;
  manifest.format = "npy";
  manifest.schema = {{"x", data::DType::float32, layout, {columns}},
                     {"y", data::DType::float32, data::Layout::dense, {1}}};
  manifest.files = {{"x", 0, rows}};
  manifest.batch_rows = 8 * mebibyte / 4 / (layout == data::Layout::dense ? columns : 200);
  if (layout == data::Layout::csr) manifest.sparse_values = 75 * rows;
  return manifest;
}

trainer::FitOptions logistic(trainer::Method method = trainer::Method::automatic) {
  return {.spec = {trainer::Family::binomial, 1e-6}, .method = method};
}

bool takes(const trainer::InstalledCard& card, const trainer::Workload& work) {
  return trainer::weigh_devices(work, {}, [&] { return card; }).takes_gpu;
}

TEST_CASE("Work that no card could speed up stays on the CPU, and no card is looked for") {
  const trainer::Workload work = GENERATE_COPY(
      api::workload_of_fit(logistic(), table_shape(400'000, 500), 2),
      api::workload_of_fit(logistic(), table_shape(2'000'000, 50), 2),
      api::workload_of_fit(logistic(), table_shape(4'000'000, 500), 16),
      api::workload_of_fit(logistic(), table_shape(300'000, 47'236, data::Layout::csr), 2),
      api::workload_of_fit(logistic(trainer::Method::sgd), table_shape(20'000'000, 50), 2),
      api::workload_of_prediction(1, table_shape(400'000, 500)));
  int looks = 0;
  const trainer::DeviceVerdict verdict =
      trainer::weigh_devices(work, {}, [&] { return ++looks, h100(); });
  CHECK(!verdict.takes_gpu);
  CHECK(looks == 0);
}

TEST_CASE("Heavy Hessians go to a card, unless its float64 is weak or the threads are many") {
  const auto work = [](int64_t threads) {
    return api::workload_of_fit(logistic(trainer::Method::newton), table_shape(2'000'000, 2000),
                                threads);
  };
  CHECK(takes(h100(), work(16)));
  CHECK(!takes(l4(), work(16)));
  CHECK(takes(l4(), work(1)));
  CHECK(!takes(h100(), work(256)));
  trainer::FitOptions brief = logistic(trainer::Method::newton);
  CHECK(takes(h100(), api::workload_of_fit(brief, table_shape(25'000, 2000), 8)));
  brief.max_passes = 1;
  CHECK(!takes(h100(), api::workload_of_fit(brief, table_shape(25'000, 2000), 8)));
}

TEST_CASE("Rows that the CPU would have to keep in new memory go to a card sooner") {
  data::Manifest manifest = table_shape(4'000'000, 500);
  CHECK(!takes(h100(), api::workload_of_fit(logistic(), manifest, 16)));
  manifest.format = "zarr";
  CHECK(takes(h100(), api::workload_of_fit(logistic(), manifest, 16)));
}

TEST_CASE("A search counts the work of all its fits, and uploads only what a card cannot keep") {
  const data::Manifest manifest = table_shape(4'000'000, 500);
  trainer::TuneOptions search;
  search.candidates.resize(20, {.fit = logistic()});
  trainer::Workload work = api::workload_of_search(search, manifest, 16);
  CHECK(takes(h100(), work));
  CHECK(!takes(h100(), api::workload_of_fit(logistic(), manifest, 16)));
  trainer::InstalledCard small = h100();
  small.memory_bytes = 1;
  // Nine more passes over 8 GB, and eight samples, at 25 GB/s.
  CHECK(trainer::time_on_gpu(work, small, {}) - trainer::time_on_gpu(work, h100(), {}) ==
        Approx(3).epsilon(0.2));
}

TEST_CASE("A bootstrap goes to a card, and a second card pays only for long work") {
  trainer::FitOptions options = logistic();
  options.replicates = 200;
  trainer::Workload work = api::workload_of_fit(options, table_shape(4'000'000, 500), 16);
  CHECK(takes(h100(), work));
  const auto gain_of_two = [&](const trainer::InstalledCard& card) {
    trainer::Workload shared = work;
    shared.cards = 2;
    return trainer::time_on_gpu(work, card, {}) / trainer::time_on_gpu(shared, card, {});
  };
  CHECK(gain_of_two(l4()) > 1.8);
  CHECK(gain_of_two(h100()) < 1.2);
}

TEST_CASE("A busy population of units goes to a card, and a sparse one does not") {
  const auto recording = [](double hertz) {
    data::Manifest manifest;
    manifest.schema = {{"x", data::DType::int32, data::Layout::events, {195}},
                       {"y", data::DType::int32, data::Layout::events, {195}}};
    manifest.files = {{"x", 0, 2'000'000}};
    manifest.basis = design::make_basis("raised-cosine-log:8", 200, "");
    manifest.feature_names.resize(195);
    manifest.sparse_values = static_cast<int64_t>(2 * 195 * 2000 * hertz);
    return api::workload_of_fit({.spec = {trainer::Family::poisson, 1e-6}}, manifest, 4);
  };
  CHECK(takes(h100(), recording(10)));
  CHECK(!takes(h100(), recording(0.001)));
}

TEST_CASE("A card that is absent, old or unknown leaves the CPU, with the reason") {
  const trainer::Workload work =
      api::workload_of_fit(logistic(trainer::Method::newton), table_shape(2'000'000, 2000), 2);
  const auto reason = [&](const std::function<std::optional<trainer::InstalledCard>()>& find) {
    const trainer::DeviceVerdict verdict = trainer::weigh_devices(work, {}, find);
    CHECK(!verdict.takes_gpu);
    return verdict.reason;
  };
  CHECK(reason([] { return std::nullopt; }) == "the NVIDIA driver shows no GPU");
  CHECK(reason([] {
          return trainer::InstalledCard{"V100", 70};
        }).starts_with("V100 has compute capability 7.0, and 7.5 is needed"));
  CHECK(reason([]() -> trainer::InstalledCard {
          throw run_error("mismatch");
        }).ends_with("(mismatch)"));
}

TEST_CASE("The card is the one that CUDA would take, or the weakest that it could") {
  int lists = 0;
  const trainer::CardList cards{
      [&] {
        return ++lists, std::vector<std::string>{"GPU-aaaa", "GPU-bbbb", ""};
      },
      [](size_t index) {
        return std::array{h100(), l4()}.at(index);
      }};
  const auto name = [&](const trainer::CardNumbering& numbering, int number = 0) {
    return trainer::card_with_number(cards, numbering, number)
        .value_or(trainer::InstalledCard{"none"})
        .name;
  };
  for (const char* hidden : {"", "-1", "none"}) CHECK(name({hidden}) == "none");
  CHECK(lists == 0);
  CHECK(name({}) == "L4");
  CHECK(name({std::nullopt, true}) == "H100");
  CHECK(name({std::nullopt, true}, 1) == "L4");
  CHECK(name({"1,0", true}, 1) == "H100");
  CHECK(name({"GPU-aa"}) == "H100");
  CHECK(name({"GPU-bbbb, GPU-aaaa"}, 1) == "H100");
  CHECK(name({"MIG-1234"}) == "L4");
  for (const char* hidden : {"3", "GPU-c"}) CHECK(name({hidden}) == "none");
  CHECK(name({"0"}, 1) == "none");
}

TEST_CASE("Measured costs replace the defaults, and a wrong one is refused") {
  const trainer::DeviceCosts costs =
      trainer::DeviceCosts::parse("gpu_start_time=0.25, cpu_read_rate=2e9");
  CHECK(costs.gpu_start_time == 0.25);
  CHECK(trainer::DeviceCosts::parse(costs.text()).cpu_read_rate == 2e9);
  CHECK(costs.gpu_query_time == trainer::DeviceCosts().gpu_query_time);
  for (const char* text : {"start=1", "gpu_start_time", "gpu_start_time=0", "gpu_start_time=1s"}) {
    check_error([&] { trainer::DeviceCosts::parse(text); }, "GLMFEED_DEVICE_COSTS");
  }
}

}  // namespace
}  // namespace glmfeed::test
