#include "cli/session.hpp"

#include <filesystem>
#include <random>

#include "trainer/feed/machine.hpp"

namespace glmfeed {
namespace {

Address listening_address(const SessionOptions& options, const std::string& text) {
  Address address = Address::parse(text, "--listen").resolved();
  if (!address.is_local() && !options.insecure) {
    throw input_error(
        "--listen {}: anyone who can reach this address could feed the run false "
        "data; listen on 127.0.0.1, or give --insecure on a network that you trust",
        text);
  }
  if (options.transport != Transport::automatic && !text.starts_with(name_of(options.transport))) {
    throw input_error("--transport {} contradicts --listen {}", name_of(options.transport), text);
  }
  return address;
}

Address choose_address(const SessionOptions& options) {
  if (options.listen) return listening_address(options, *options.listen);
  if (options.transport == Transport::tcp) return {Scheme::tcp, "127.0.0.1", 0};
  if (options.transport == Transport::automatic && options.producers == 0) {
    return {Scheme::inproc, "glmfeed", 0};
  }
  // An abstract name, which is no file and so cannot be left behind.
  return {Scheme::ipc, fmt::format("@glmfeed-{}-{:08x}", ::getpid(), std::random_device()()), 0};
}

FeedOptions feed_options(const SessionOptions& options) {
  FeedOptions feed = options.feed;
  feed.address = choose_address(options);
  feed.remote = options.listen.has_value();
  if (feed.remote) return feed;
  const int64_t producers = std::max<int64_t>(1, options.producers);
  if (feed.min_producers > producers) {
    throw input_error("--min-producers {} needs --listen, or as many --producers",
                      feed.min_producers);
  }
  feed.min_producers = producers;
  return feed;
}

}  // namespace

Session::Session(const SessionOptions& options)
    : threads_(options.threads > 0 ? options.threads : usable_cores()),
      console_(options.quiet),
      feed_(context_, feed_options(options), options.dataset, console_) {
  const Address& address = feed_.address();
  if (options.listen) {
    console_.say(fmt::format("listening; start producers with: glmfeed produce --connect {}",
                             address.is_local() ? address.control_endpoint()
                                                : fmt::format("tcp://THIS-HOST:{}", address.port)));
  } else if (options.producers > 0) {
    producers_ = start_producer_processes(address, options.producers,
                                          std::max<int64_t>(1, threads_ / options.producers));
  } else {
    producers_ = start_producer_threads(context_, address, threads_);
  }
  if (producers_) {
    console_.on_poll(
        [this] { producers_->check([this](const std::string& line) { console_.warn(line); }); });
  }
  feed_.open();
  for (const std::string& warning : feed_.catalog()->manifest().warnings) {
    console_.warn(printable(warning, 1000));
  }
}

void Session::protect_inputs_from(const std::string& output) const {
  const Manifest& manifest = feed_.catalog()->manifest();
  for (const auto* files : {&manifest.files, &manifest.label_files, &manifest.other_files}) {
    for (const FileEntry& file : *files) protect_input(file.path, output);
  }
}

void protect_input(const std::string& input, const std::string& output) {
  if (std::error_code absent; std::filesystem::equivalent(input, output, absent)) {
    throw input_error("-o {}: this is one of the input files, and would be replaced", output);
  }
}

}  // namespace glmfeed
