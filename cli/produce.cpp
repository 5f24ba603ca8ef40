// The produce command.
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>

#include "base/machine.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/metrics_server.hpp"
#include "cli/query_handlers.hpp"
#include "cli/signals.hpp"
#include "producer/service/producer.hpp"

namespace glmfeed::cli {
namespace {

// For saying goodbye. A batch that takes longer is not waited for.
constexpr Seconds time_to_leave = 0.5;

std::string producer_name() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return fmt::format("{}/{}", host.data(), ::getpid());
}

void publish_tally(MetricsServer& server, const producer::ProducerTally& tally) {
  const auto count = [](int64_t value) { return static_cast<double>(value); };
  server.publish(
      {{"producer_connected", "1 while a trainer is connected.", tally.is_connected ? 1.0 : 0.0},
       {"producer_answers_total", "Leases answered.", count(tally.answers)},
       {"producer_failures_total", "Of those, with a failure.", count(tally.failures)},
       {"producer_sent_bytes_total", "Bytes sent on the data socket.", count(tally.bytes)}},
      tally.is_connected);
}

}  // namespace

int execute(const ProduceCommand& command) {
  if (command.parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != *command.parent) return 0;
  }
  const Host& host = command.host;
  Console console(command.quiet, command.log_format, host);
  // With a delay, a producer stands in for a slow source that makes one batch at a time.
  const int64_t threads = command.threads > 0 ? command.threads
                          : command.delay > 0 ? 1
                                              : usable_cores();
  const producer::ProducerOptions options{
      {wire::Address::parse(command.connect, "--connect"),
       command.parent ? producer::Root::unconfined()
                      : producer::Root::confined_to(command.roots).with(host.memory),
       threads, command.delay, back_end_query_handler(), command.cache_bytes,
       command.keys ? std::optional(wire::ProducerKeys::load(*command.keys)) : std::nullopt,
       command.keys || command.insecure ? nullptr : std::make_shared<wire::Strangers>()},
      producer_name(),
      command.stay,
      [&](const std::string& line) { console.say(line); },
      [&](const std::string& line) { console.warn(line); }};
  const auto metrics =
      command.metrics ? std::make_unique<MetricsServer>(*command.metrics) : nullptr;
  console.say(
      fmt::format("producer {} is waiting for a trainer at {}", options.name, command.connect));
  const wire::Context context;
  std::stop_source stop;
  auto done = std::async(std::launch::async,
                         [&] { producer::produce(context, options, stop.get_token()); });
  const auto ends_within = [&](Seconds time) {
    return done.wait_for(std::chrono::duration<Seconds>(time)) == std::future_status::ready;
  };
  while (!ends_within(0.05) && pending_signal() == 0 && (!host.goes_on || host.goes_on())) {
    if (metrics) publish_tally(*metrics, *options.work.tally);
  }
  stop.request_stop();
  // Being told to leave is a producer's normal end when a cluster scales down.
  if (!host.goes_on && !ends_within(time_to_leave))
    pending_signal() == SIGINT ? die_by_pending_signal() : std::_Exit(0);
  done.get();
  if (pending_signal() == SIGINT) throw Interrupted();
  return 0;
}

}  // namespace glmfeed::cli
