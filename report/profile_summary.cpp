#include "report/profile_summary.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "report/summary.hpp"

namespace glmfeed::report {
namespace {

std::string producer_table(const trainer::Throughput& throughput) {
  constexpr size_t most_shown = 32;
  std::vector<trainer::ProducerStats> producers = throughput.feed.producers;
  if (producers.size() < 2) return "";
  // The slowest come first, since stragglers are what matters.
  std::ranges::stable_sort(producers, {}, &trainer::ProducerStats::bytes);
  const size_t hidden = producers.size() - std::min(producers.size(), most_shown);
  producers.resize(producers.size() - hidden);
  size_t width = 0;
  for (const trainer::ProducerStats& producer : producers)
    width = std::max(width, producer.name.size());
  std::string text = fmt::format("\n{:<{}}{:>12}{:>10}\n", "producer", width, "batches", "Gb/s");
  for (const trainer::ProducerStats& producer : producers) {
    text += fmt::format("{:<{}}{:>12}{:>10.3g}\n", producer.name, width,
                        format_count(producer.batches), 8 * throughput.gbyte_per_s(producer.bytes));
  }
  return hidden == 0 ? text : text + fmt::format("... and {} faster ones\n", hidden);
}

}  // namespace

std::string profile_summary(const trainer::ProfileResult& result) {
  const trainer::Throughput& throughput = result.throughput;
  std::string waits;
  for (size_t i = 0; i < trainer::wait_quantiles.size(); ++i) {
    waits += fmt::format("{}{} {}", i > 0 ? ", " : "", trainer::wait_quantiles.at(i).first,
                         format_duration(result.waits.at(i)));
  }
  const std::string step =
      result.step_time > 0 ? fmt::format(", with steps of {},", format_duration(result.step_time))
                           : "";
  return fmt::format(
      "streamed {}\n{} in {}: {} rows/s\nthe trainer{} starved {:.0f}% of the time; its wait for a "
      "batch: {}\n{}\n{}",
      transfer_summary(throughput), counted(result.rows, "row"),
      counted(throughput.feed.batches, "batch", "batches"),
      format_rate(static_cast<double>(result.rows) / throughput.seconds), step,
      100 * result.starved, waits, bottleneck_summary(throughput, result.bottleneck(), "trainer"),
      producer_table(throughput));
}

std::string sweep_header() {
  return "producers      batch     rows  prefetch     memory     Gb/s  starved   wait p50   wait "
         "p99\n";
}

std::string sweep_line(const trainer::SweepPoint& point) {
  const trainer::ProfileResult& result = point.result;
  return fmt::format("{:>9}{:>11}{:>9}{:>10}{:>11}{:>9.3g}{:>8.0f}%{:>11}{:>11}\n", point.producers,
                     format_size(point.batch_bytes), point.batch_rows, point.prefetch,
                     format_size(point.memory_bytes()), 8 * result.throughput.gbyte_per_s(),
                     100 * result.starved, format_duration(result.waits[0]),
                     format_duration(result.waits[2]));
}

std::string fields_of(const trainer::SweepPoint& point) {
  return fmt::format("[[producers={}]] [[batch_rows={}]] [[prefetch={}]]", point.producers,
                     point.batch_rows, point.prefetch);
}

std::string sweep_advice(const trainer::SweepResult& result) {
  const trainer::SweepPoint& point = result.points[result.recommended];
  const trainer::ProfileResult& best = point.result;
  std::string text = fmt::format(
      "\nrecommended: {}\nthat gives {:.3g} Gb/s in batches of {}, and takes {} of the trainer's "
      "memory\n",
      fields_of(point), 8 * best.throughput.gbyte_per_s(), format_size(point.batch_bytes),
      format_size(point.memory_bytes()));
  if (best.step_time == 0) return text;
  return text + fmt::format("steps of {} {}: the trainer starves {:.0f}% of the time\n",
                            format_duration(best.step_time),
                            best.starved < trainer::negligible_starvation
                                ? "are kept busy"
                                : "need more than any setting tried",
                            100 * best.starved);
}

}  // namespace glmfeed::report
