// A stream whose batches are NumPy arrays.
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "python/binding/python_session.hpp"

namespace glmfeed::python {
namespace {

nb::list list_of(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(text_of(name));
  return list;
}

// One thread at a time may use it.
class OpenStream {
 public:
  OpenStream(PythonSession& python, const nb::dict& values) : python_(python) {
    const auto spec = spec_of<api::StreamSpec>(values);
    python_.run([&](api::Session& session) { stream_ = session.stream(spec); });
  }
  ~OpenStream() { close(); }

  void close() {
    // After a fork the threads are gone, and the producers are still the parent's.
    if (::getpid() != process_) std::ignore = stream_.release();
    const WithoutGil without_gil;
    stream_.reset();
  }

  nb::object next(int64_t end_epoch) {
    api::Stream& own = stream();
    std::vector<api::Array> batch;
    python_.run([&](api::Session& /*session*/) { batch = own.next(end_epoch); });
    if (batch.empty()) return nb::none();
    nb::dict arrays;
    for (const api::Array& array : batch) arrays[text_of(array.name)] = view_of(array);
    return arrays;
  }

  int64_t epoch() { return stream().epoch(); }
  nb::tuple place() {
    const api::Stream::Place own = stream().place();
    return nb::make_tuple(own.epoch, own.batch, own.has_format_1_cuts, own.rank, own.world_size,
                          own.first_epoch, own.end_epoch, own.steps, own.earlier_ranks);
  }
  void seek(int64_t epoch, int64_t batch, bool has_format_1_cuts, int64_t rank, int64_t world_size,
            int64_t first_epoch, int64_t end_epoch, int64_t steps,
            const std::vector<std::vector<api::Counts>>& earlier_ranks) {
    api::Stream& own = stream();
    python_.run([&](api::Session& /*session*/) {
      own.seek({epoch, batch, has_format_1_cuts, rank, world_size, first_epoch, end_epoch, steps,
                earlier_ranks});
    });
  }

  nb::object digest() {
    api::Stream& own = stream();
    std::string digest;
    python_.run([&](api::Session& /*session*/) { digest = own.digest(); });
    return text_of(digest);
  }

  nb::dict describe() {
    const api::Stream::Description own = stream().describe();
    nb::dict levels;
    for (const auto& [name, words] : own.levels) levels[text_of(name)] = list_of(words);
    nb::dict about;
    about["rows"] = own.rows;
    about["batches"] = own.batches;
    about["window"] = own.shuffle_window;
    about["features"] = list_of(own.features);
    about["outputs"] = list_of(own.outputs);
    about["levels"] = levels;
    about["sampled data"] = text_of(own.sampled_digest);
    about["is sampled"] = own.is_sampled;
    about["cuts"] = text_of(own.batch_digest);
    about["has patches"] = own.has_patches;
    return about;
  }

 private:
  api::Stream& stream() {
    if (::getpid() != process_) {
      throw input_error("a stream belongs to the process that made it; make one in each worker");
    }
    if (!stream_) throw input_error("the stream is closed");
    return *stream_;
  }

  PythonSession& python_;
  pid_t process_ = ::getpid();
  std::unique_ptr<api::Stream> stream_;
};

}  // namespace

void bind_stream(nb::module_& module) {
  nb::class_<OpenStream>(module, "Stream")
      .def(nb::init<PythonSession&, const nb::dict&>(), nb::keep_alive<1, 2>())
      .def("next", &OpenStream::next)
      .def("epoch", &OpenStream::epoch)
      .def("place", &OpenStream::place)
      .def("seek", &OpenStream::seek)
      .def("digest", &OpenStream::digest)
      .def("describe", &OpenStream::describe)
      .def("close", &OpenStream::close);
}

}  // namespace glmfeed::python
