#include "api/metrics_server.hpp"

#include <httplib.h>

#include <cmath>
#include <future>

#include "base/error.hpp"
#include "base/units.hpp"

namespace glmfeed::api {

struct MetricsServer::State {
  std::mutex mutex;
  std::string text;
  bool is_ready = false;
  httplib::Server server;
  std::future<bool> serving;
};

MetricsServer::MetricsServer(const std::string& address) : state_(std::make_unique<State>()) {
  const size_t colon = address.rfind(':');
  const int64_t port =
      colon == std::string::npos ? 0 : parse_count(address.substr(colon + 1)).value_or(0);
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (port < 1 || port > UINT16_MAX || host.empty() || host.find('/') != std::string::npos) {
    throw input_error("[[metrics={}]]: the value must be HOST:PORT, such as 127.0.0.1:9100",
                      address);
  }
  State& state = *state_;
  httplib::Server& server = state.server;
  // NOLINTNEXTLINE(*-owning-memory): the library deletes it.
  server.new_task_queue = [] { return new httplib::ThreadPool(4); };
  // The default options would share a busy port, and let an idle client hold up the exit.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  server.set_keep_alive_max_count(1)
      .set_keep_alive_timeout(1)
      .set_read_timeout(1)
      .set_payload_max_length(0);
  server.Get("/metrics",
             [&state](const httplib::Request& /*request*/, httplib::Response& response) {
               const std::scoped_lock lock(state.mutex);
               response.set_content(state.text, "text/plain; version=0.0.4");
             });
  server.Get("/(healthz|readyz)",
             [&state](const httplib::Request& request, httplib::Response& response) {
               const std::scoped_lock lock(state.mutex);
               const bool is_well = state.is_ready || request.path == "/healthz";
               response.status = is_well ? 200 : 503;
               response.set_content(is_well ? "ok\n" : "not ready\n", "text/plain");
             });
  if (!server.bind_to_port(host == "*" ? "0.0.0.0" : host, static_cast<int>(port))) {
    throw run_error(
        "[[metrics={}]]: cannot listen there; is the port in use, or the host another's?", address);
  }
  state.serving = std::async(std::launch::async, [&server] { return server.listen_after_bind(); });
}

MetricsServer::~MetricsServer() {
  // httplib loses a stop() before the server runs, and fails at a second stop().
  while (!state_->server.is_running() &&
         state_->serving.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
  }
  state_->server.stop();
}

void MetricsServer::publish(const std::vector<Reading>& readings, bool is_ready) {
  std::string text;
  for (const auto& [name, help, value] : readings) {
    text += fmt::format("# HELP glmfeed_{0} {1}\n# TYPE glmfeed_{0} {2}\nglmfeed_{0} {3}\n", name,
                        help, name.ends_with("_total") ? "counter" : "gauge",
                        std::isfinite(value) ? fmt::format("{}", value) : "NaN");
  }
  const std::scoped_lock lock(state_->mutex);
  state_->text = std::move(text);
  state_->is_ready = is_ready;
}

}  // namespace glmfeed::api
