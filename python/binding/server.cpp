// A producer whose batches a Python function makes.
//
// The producer runs in threads of its own, which never need the GIL. They hand each call to the
// thread that called serve, where Ctrl-C reaches the function, and where its connections were made.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <future>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/names.hpp"
#include "python/binding/binding.hpp"

namespace glmfeed::python {
namespace {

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

class Server final : api::Observer {
 public:
  Server(const api::ServeSpec& spec, producer::BatchFunction function, const nb::callable& make,
         const nb::callable& show)
      : show_(show) {
    function.make = [this, &make](int64_t id) {
      auto result = std::make_shared<std::promise<producer::MadeRows>>();
      std::future<producer::MadeRows> made = result->get_future();
      post([&make, id, result = std::move(result)] { answer(make, id, *result); });
      try {
        return made.get();
      } catch (const std::future_error&) {
        throw run_error("it is leaving");
      }
    };
    const auto memory =
        std::make_shared<producer::Memory>(producer::Memory{{}, std::move(function)});
    done_ = std::async(std::launch::async, [this, spec, memory] {
      api::Session(*this, {.memory = memory}).serve(spec);
    });
  }
  ~Server() override {
    const WithoutGil without_gil;
    std::unique_lock lock(mutex_);
    is_open_ = false;
    calls_.clear();
    lock.unlock();
    done_ = {};
  }

  void run() {
    while (true) {
      const bool is_done = done_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      const Call call = take(is_done ? 0 : 0.05);
      if (call) unless_exiting(call);
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (is_done && !call) return done_.get();
    }
  }

 private:
  using Call = std::function<void()>;

  api::StopRequest stop_wanted() override {
    return is_open_ ? api::StopRequest::no : api::StopRequest::cancel;
  }
  void warn(const std::string& line) override { show("warning", line); }
  void log(const std::string& line) override { show("info", line); }

  void show(const char* channel, const std::string& text) {
    post([this, channel, text] { show_(channel, text_of(text)); });
  }

  // Once closed, it drops the call.
  void post(Call call) {
    const std::scoped_lock lock(mutex_);
    if (is_open_) calls_.push_back(std::move(call));
    posted_.notify_one();
  }

  // Nothing if none comes in time.
  Call take(Seconds timeout) {
    const WithoutGil without_gil;
    std::unique_lock lock(mutex_);
    const std::chrono::duration<Seconds> time(timeout);
    if (!posted_.wait_for(lock, time, [&] { return !calls_.empty(); })) return {};
    Call call = std::move(calls_.front());
    calls_.pop_front();
    return call;
  }

  const nb::callable& show_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Call> calls_;
  std::atomic<bool> is_open_ = true;
  std::future<void> done_;
};

void serve(const nb::dict& values, int64_t batches, std::vector<int64_t> rows,
           const nb::callable& make, const nb::callable& show) {
  Server(spec_of<api::ServeSpec>(values), {batches, std::move(rows), {}}, make, show).run();
}

}  // namespace

void bind_server(nb::module_& module) { module.def("serve", serve); }

}  // namespace glmfeed::python
