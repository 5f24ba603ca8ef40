// A producer whose batches a Python function makes.
//
// The producer runs in threads of its own, which never need the GIL. They hand each call to the
// thread that called serve, where Ctrl-C reaches the function, and where its connections were made.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <future>

#include "cli/commands.hpp"
#include "python/binding/arrays.hpp"

namespace glmfeed::python {
namespace {

class Errands {
 public:
  using Errand = std::function<void()>;

  // Once closed, it drops the errand.
  void post(Errand errand) {
    const std::scoped_lock lock(mutex_);
    if (is_open_) waiting_.push_back(std::move(errand));
    posted_.notify_one();
  }

  // Nothing if none comes in time.
  Errand take(Seconds timeout) {
    std::unique_lock lock(mutex_);
    posted_.wait_for(lock, std::chrono::duration<Seconds>(timeout),
                     [&] { return !waiting_.empty(); });
    if (waiting_.empty()) return {};
    Errand errand = std::move(waiting_.front());
    waiting_.pop_front();
    return errand;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    is_open_ = false;
    waiting_.clear();
  }
  [[nodiscard]] bool is_open() const { return is_open_; }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Errand> waiting_;
  std::atomic<bool> is_open_ = true;
};

// `make` returns the items of a batch and the names of its features, or else a fault and its
// message.
void answer(const nb::callable& make, int64_t id, std::promise<producer::MadeRows>& result) {
  const nb::object made = make(id);
  if (nb::isinstance<nb::dict>(made[0])) {
    producer::MadeRows rows = rows_of(nb::borrow<nb::dict>(made[0]));
    rows.feature_names = nb::cast<std::vector<std::string>>(made[1]);
    return result.set_value(std::move(rows));
  }
  const Fault fault = from_name<Fault>(nb::cast<std::string>(made[0])).value();
  result.set_exception(std::make_exception_ptr(Error(fault, nb::cast<std::string>(made[1]))));
}

class Server {
 public:
  Server(cli::ProduceCommand command, producer::BatchFunction function, const nb::callable& make,
         const nb::callable& show) {
    function.make = [this, &make](int64_t id) {
      auto result = std::make_shared<std::promise<producer::MadeRows>>();
      std::future<producer::MadeRows> made = result->get_future();
      errands_.post([&make, id, result = std::move(result)] { answer(make, id, *result); });
      try {
        return made.get();
      } catch (const std::future_error&) {
        throw run_error("it is leaving");
      }
    };
    command.host = {
        "", std::make_shared<producer::Memory>(producer::Memory{{}, std::move(function)}),
        [this, &show](cli::Channel channel, const std::string& text) {
          errands_.post([&show, channel, text] { show(text_of(name_of(channel)), text_of(text)); });
        },
        [this] { return errands_.is_open(); }};
    done_ =
        std::async(std::launch::async, [command = std::move(command)] { cli::execute(command); });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    const WithoutGil without_gil;
    errands_.close();
    done_ = {};
  }

  void run() {
    while (true) {
      const bool is_done = done_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      const Errands::Errand errand = wait(is_done ? 0 : 0.05);
      if (errand) unless_exiting(errand);
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (is_done && !errand) return done_.get();
    }
  }

 private:
  Errands::Errand wait(Seconds timeout) {
    const WithoutGil without_gil;
    return errands_.take(timeout);
  }

  Errands errands_;
  std::future<void> done_;
};

void serve(const nb::list& arguments, int64_t batches, std::vector<int64_t> rows,
           const nb::callable& make, const nb::callable& show) {
  Server(std::get<cli::ProduceCommand>(cli::parse_command_line(arguments_of(arguments))),
         {batches, std::move(rows), {}}, make, show)
      .run();
}

}  // namespace

void bind_server(nb::module_& module) { module.def("serve", serve); }

}  // namespace glmfeed::python
