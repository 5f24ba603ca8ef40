#include "cli/session.hpp"

#include <filesystem>

#include "base/machine.hpp"
#include "base/random_bits.hpp"
#include "base/units.hpp"
#include "data/data_digest.hpp"
#include "producer/storage/digest.hpp"

namespace glmfeed::cli {
namespace {

wire::Address listening_address(const SessionOptions& options, const std::string& text) {
  wire::Address address = wire::Address::parse(text, "--listen").resolved();
  if (!address.is_local() && !options.insecure && !options.keys) {
    throw input_error(
        "--listen {}: anyone who can reach this address could feed the run false "
        "data; give --keys from glmfeed keygen, or --insecure on a network that you trust",
        text);
  }
  const bool names_socket =
      options.transport == Transport::tcp || options.transport == Transport::ipc;
  if (names_socket && !text.starts_with(name_of(options.transport))) {
    throw input_error("--transport {} contradicts --listen {}", name_of(options.transport), text);
  }
  return address;
}

// No other process could read data in memory.
int64_t local_processes(const SessionOptions& options) {
  return options.host.memory ? 0 : options.producers;
}

void check_placement(const SessionOptions& options) {
  if (options.listen && options.host.memory) {
    throw input_error(
        "--listen: other processes cannot read {}, which is in memory; save it to a file, or use "
        "glmfeed.serve",
        options.host.memory->items.begin()->first);
  }
  if (options.keys && !options.listen) throw input_error("--keys needs --listen");
  if (!options.listen && std::ranges::count(options.dataset.paths, data::external_name) > 0) {
    throw input_error("{} needs --listen, so that glmfeed.serve can connect", data::external_name);
  }
}

wire::Address choose_address(const SessionOptions& options) {
  if (options.listen) return listening_address(options, *options.listen);
  if (options.transport == Transport::tcp) return {wire::Scheme::tcp, "127.0.0.1", 0};
  if (options.transport == Transport::automatic && local_processes(options) == 0) {
    return {wire::Scheme::inproc, "glmfeed", 0};
  }
  // An abstract name, which is no file and so cannot be left behind.
  return {wire::Scheme::ipc, "@glmfeed-" + unique_name(), 0};
}

trainer::Exchange::Sharing choose_sharing(const SessionOptions& options,
                                          const wire::Address& address) {
  const bool wants_wire = options.feed.compression != Compression::none || options.feed.checksum;
  if (options.transport == Transport::shm && wants_wire) {
    throw input_error("--transport shm has no wire for --compress or --checksum to work on");
  }
  if (options.transport == Transport::shm) return trainer::Exchange::Sharing::required;
  return options.transport == Transport::automatic && address.scheme != wire::Scheme::inproc &&
                 !wants_wire
             ? trainer::Exchange::Sharing::where_possible
             : trainer::Exchange::Sharing::off;
}

trainer::FeedOptions feed_options(const SessionOptions& options) {
  check_placement(options);
  trainer::FeedOptions feed = options.feed;
  feed.address = choose_address(options);
  feed.sharing = choose_sharing(options, feed.address);
  feed.remote = options.listen.has_value();
  if (options.keys) feed.keys = wire::TrainerKeys::load(*options.keys);
  feed.insecure = options.insecure && feed.remote;
  if (feed.remote) return feed;
  const int64_t producers = std::max<int64_t>(1, local_processes(options));
  if (feed.min_producers > producers) {
    throw input_error("--min-producers {} needs --listen, or as many --producers",
                      feed.min_producers);
  }
  feed.min_producers = producers;
  return feed;
}

}  // namespace

Session::ProducerHold::~ProducerHold() {
  if (resumes_ && std::uncaught_exceptions() > 0 && !console_.is_cancelled())
    feed_.keep_producers();
}

int64_t threads_of(const SessionOptions& options) {
  return options.threads > 0 ? options.threads : usable_cores();
}

Session::Session(const SessionOptions& options, trainer::DeviceChoice* device)
    : threads_(threads_of(options)),
      root_(producer::Root::unconfined().with(options.host.memory)),
      console_(options.quiet, options.log_format, options.host),
      metrics_(options.metrics ? std::make_unique<TrainerMetrics>(*options.metrics) : nullptr),
      feed_(context_, feed_options(options), options.dataset, console_),
      producer_hold_(feed_, console_, options.feed.resumes) {
  const wire::Address& address = feed_.address();
  if (options.listen) {
    console_.say("listening; start producers with: " +
                 feed_.producer_command(address.is_local()
                                            ? address.control_endpoint()
                                            : fmt::format("tcp://THIS-HOST:{}", address.port)));
  } else if (const int64_t count = local_processes(options); count > 0) {
    producers_ = start_producer_processes({options.host.program, address, count,
                                           std::max<int64_t>(1, threads_ / count), options.delay});
  } else {
    producers_ = start_producer_threads(context_, address, root_, threads_);
  }
  if (producers_) {
    console_.on_poll(
        [this] { producers_->check([this](const std::string& line) { console_.warn(line); }); });
  }
  console_.on_poll([this] {
    if (metrics_) metrics_->update(feed_, console_.latest(), console_.passes());
  });
  if (device != nullptr) console_.on_poll([device] { device->poll(); });
  feed_.open([device](const data::Manifest& so_far) {
    if (device != nullptr) device->foresee(so_far);
  });
  for (const std::string& warning : feed_.catalog()->manifest().warnings) {
    console_.warn(printable(warning, 1000));
  }
  if (options.dataset.for_inspection && !options.json) return;  // Its report has the notes.
  for (const std::string& note : feed_.catalog()->manifest().notes)
    console_.say(printable(note, 1000));
}

std::unique_ptr<trainer::Evaluator> Session::make_evaluator(trainer::DeviceChoice& device,
                                                            trainer::Likelihood likelihood,
                                                            bool caches) {
  return device.make_evaluator(likelihood, feed_.catalog()->manifest(), threads_,
                               {.slots = feed_.stats().prefetch, .cache = caches},
                               {[this](const std::string& line) { console_.say(line); },
                                [this](const std::string& line) { console_.warn(line); }});
}

void Session::protect_inputs_from(const std::string& output) const {
  const data::Manifest& manifest = feed_.catalog()->manifest();
  for (const data::FileEntry* file : data::all_files(manifest)) protect_input(file->path, output);
}

void Session::check_mapped_files() const {
  const data::Manifest& manifest = feed_.catalog()->manifest();
  if (manifest.format != "npy" || feed_.address().scheme != wire::Scheme::inproc) return;
  for (const data::FileEntry* file : data::all_files(manifest))
    producer::check_not_rewritten(*file, root_.renewed());
}

void Session::warn_of_absent_chunks() {
  const int64_t count = feed_.stats().absent_chunks;
  if (count == 0) return;
  console_.warn(fmt::format("{} absent, and read as the fill value",
                            counted(count, "chunk is", "chunks are")));
}

void protect_input(const std::string& input, const std::string& output) {
  if (std::error_code absent; std::filesystem::equivalent(input, output, absent)) {
    throw input_error("{}: this is one of the input files, and would be replaced", output);
  }
}

}  // namespace glmfeed::cli
