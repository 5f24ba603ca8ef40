// Results as text for people.
#pragma once

#include <string>

#include "trainer/run/fit.hpp"

namespace glmfeed {

std::string data_summary(const Catalog& catalog);  // One line.
std::string inspection(const Catalog& catalog);
std::string fit_summary(const FitResult& result);
std::string transfer_summary(const Throughput& throughput);
// `consumer` is what this run calls the last stage.
std::string bottleneck_summary(const Throughput& throughput, std::string_view consumer);

}  // namespace glmfeed
