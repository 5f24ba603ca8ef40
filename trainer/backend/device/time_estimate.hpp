// Estimates how long each back end takes over a workload, and so which one `device=auto` takes.
// Only shapes and constants go in, so that one machine always makes the same choice.
#pragma once

#include <functional>

#include "trainer/backend/device/device_costs.hpp"
#include "trainer/backend/device/installed_cards.hpp"
#include "trainer/backend/device/workload.hpp"

namespace glmfeed::trainer {

// In seconds, without what both back ends leave to others: reading the data, and the solver.
double time_on_cpu(const Workload& work, const DeviceCosts& costs);
double time_on_gpu(const Workload& work, const InstalledCard& card, const DeviceCosts& costs);

struct DeviceVerdict {
  bool takes_gpu = false;
  std::string reason;  // It completes "since".
};

// `find_card` is called only if the best of cards could win. It may throw.
DeviceVerdict weigh_devices(const Workload& work, const DeviceCosts& costs,
                            const std::function<std::optional<InstalledCard>()>& find_card);

}  // namespace glmfeed::trainer
