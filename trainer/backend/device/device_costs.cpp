#include "trainer/backend/device/device_costs.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "base/error.hpp"

namespace glmfeed::trainer {
namespace {

constexpr const char* costs_variable = "GLMFEED_DEVICE_COSTS";

using CostField = std::pair<std::string_view, double DeviceCosts::*>;
constexpr std::array<CostField, 13> cost_fields{
    {{"cpu_read_rate", &DeviceCosts::cpu_read_rate},
     {"cpu_float64_rate", &DeviceCosts::cpu_float64_rate},
     {"cpu_sparse_time", &DeviceCosts::cpu_sparse_time},
     {"cpu_spike_time", &DeviceCosts::cpu_spike_time},
     {"cpu_cache_rate", &DeviceCosts::cpu_cache_rate},
     {"gpu_start_time", &DeviceCosts::gpu_start_time},
     {"gpu_query_time", &DeviceCosts::gpu_query_time},
     {"gpu_upload_rate", &DeviceCosts::gpu_upload_rate},
     {"gpu_copy_rate", &DeviceCosts::gpu_copy_rate},
     {"gpu_entry_bytes", &DeviceCosts::gpu_entry_bytes},
     {"gpu_memory_share", &DeviceCosts::gpu_memory_share},
     {"gpu_float64_share", &DeviceCosts::gpu_float64_share},
     {"gpu_rough_lead", &DeviceCosts::gpu_rough_lead}}};

}  // namespace

DeviceCosts DeviceCosts::from_environment() {
  const char* text = ::secure_getenv(costs_variable);
  return parse(text == nullptr ? "" : text);
}

DeviceCosts DeviceCosts::parse(std::string_view text) {
  DeviceCosts costs;
  std::istringstream entries{std::string(text)};
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    const std::string name = entry.substr(0, entry.find('='));
    const auto* field = std::ranges::find(cost_fields, name, &CostField::first);
    const char* end = entry.data() + entry.size();
    double value = 0;
    if (field == cost_fields.end() || name == entry ||
        std::from_chars(entry.data() + name.size() + 1, end, value).ptr != end ||
        !std::isfinite(value) || value <= 0) {
      throw input_error(
          "{}: \"{}\" is not a known name with a positive number; the defaults are {}",
          costs_variable, printable(entry, 60), DeviceCosts().text());
    }
    costs.*field->second = value;
  }
  return costs;
}

std::string DeviceCosts::text() const {
  std::string text;
  for (const auto& [name, member] : cost_fields) {
    text += fmt::format("{}{}={:.3g}", text.empty() ? "" : ",", name, this->*member);
  }
  return text;
}

}  // namespace glmfeed::trainer
