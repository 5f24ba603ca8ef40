// Results as text for people.
#pragma once

#include <string>

#include "base/field_mentions.hpp"
#include "trainer/fit/fit.hpp"

namespace glmfeed::report {

std::string data_summary(const data::Catalog& catalog);  // One line.
std::string inspection(const data::Catalog& catalog, const Speller& spell);
std::string fit_summary(const trainer::FitResult& result);
std::string transfer_summary(const trainer::Throughput& throughput);
// `stage` is the bottleneck, and `consumer` what this run calls the solver.
std::string bottleneck_summary(const trainer::Throughput& throughput, trainer::Stage stage,
                               std::string_view consumer);

}  // namespace glmfeed::report
