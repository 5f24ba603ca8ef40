// A stream with its flags, its session and any pinned memory.
#include "trainer/run/stream.hpp"

#include "cli/data_flags.hpp"
#include "cli/session.hpp"
#include "python/binding/arrays.hpp"
#include "python/binding/python_host.hpp"
#include "trainer/backend/device/pinned_pool.hpp"
#include "wire/checksum.hpp"
#include "wire/data_digest.hpp"

namespace glmfeed::python {
namespace {

struct StreamCommand {
  SessionOptions session;
  StreamOptions stream;
  bool pins = false;
};

class StreamFlags : DataFlags<StreamCommand> {
 public:
  StreamFlags() {
    Flags flags = line_.add_command("stream", "", "");
    add_data_and_spikes(flags);
    add_session_flags(flags, command_.session);
    EpochOptions& epochs = command_.stream.epochs;
    flags.choice<Missing>("--missing", command_.session.dataset.missing, "");
    flags.choice<Shuffling>("--shuffle", command_.stream.shuffle, "");
    flags.count("--shuffle-window", command_.stream.window, 1, max_prefetch, "");
    flags.count("--seed", epochs.seed, 0, max_count, "");
    flags.count("--rank", epochs.rank, 0, max_prefetch, "");
    flags.count("--world-size", epochs.world_size, 1, max_prefetch, "");
    flags.flag("--drop-last", epochs.drop_last, "");
    flags.flag("--pin-memory", command_.pins, "");
    command_.session.dataset.as_arrays = true;
    command_.session.feed.cache_bytes = 0;
    command_.session.feed.use = DataUse::epochs;
  }

  [[nodiscard]] const CommandLine& line() const { return line_; }

  StreamCommand parse(const std::vector<std::string>& arguments) {
    line_.parse(arguments);
    const EpochOptions& epochs = command_.stream.epochs;
    if (epochs.rank >= epochs.world_size) {
      throw input_error("--rank {} must be below --world-size {}", epochs.rank, epochs.world_size);
    }
    if (epochs.drop_last && command_.session.dataset.missing == Missing::drop) {
      throw input_error("--drop-last cannot make batches even, since --missing drop shortens them");
    }
    return with_spikes();
  }

 private:
  CommandLine line_{"", ""};
};

// A table's one target is a vector, as that of an array is.
std::vector<int64_t> shown_shape(const TensorType& type, const Manifest& manifest) {
  const bool is_table = find_input(manifest.inputs, Role::feature) != nullptr;
  const bool is_vector =
      is_table && type.name != features_name && type.name != codes_name && type.columns() == 1;
  return is_vector ? std::vector<int64_t>() : type.row_shape;
}

nb::list list_of(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(text_of(name));
  return list;
}

// One thread at a time may use it.
class OpenStream {
 public:
  OpenStream(const nb::list& arguments, const nb::bytes& program, const nb::dict& items,
             const nb::callable& show)
      : python_(program, items, show) {
    StreamCommand command = StreamFlags().parse(arguments_of(arguments));
    command.session.host = python_.host();
    python_.run([&] {
      auto parts = std::make_unique<Parts>(command);
      parts->session.console().end_live_line();
      parts_ = std::move(parts);
    });
  }
  OpenStream(const OpenStream&) = delete;
  OpenStream& operator=(const OpenStream&) = delete;
  ~OpenStream() { close(); }

  void close() {
    // After a fork the threads are gone, and the producers are still the parent's.
    if (::getpid() != process_) std::ignore = parts_.release();
    const WithoutGil without_gil;
    parts_.reset();
  }

  nb::object next(int64_t end_epoch) {
    Parts& own = parts();
    std::optional<Block> block;
    python_.run([&] { block = own.next(end_epoch); });
    if (!block) return nb::none();
    const Manifest& manifest = own.session.feed().catalog()->manifest();
    nb::dict arrays;
    for (size_t t = 0; t < manifest.schema.size(); ++t) {
      const TensorType& type = manifest.schema[t];
      arrays[text_of(type.name)] = view_of(block->tensors[t], shown_shape(type, manifest));
    }
    return arrays;
  }

  nb::tuple place() {
    const Stream::Place place = parts().stream.place();
    return nb::make_tuple(place.epoch, place.batch, place.has_format_1_cuts);
  }
  void seek(int64_t epoch, int64_t batch, bool has_format_1_cuts) {
    parts().stream.seek({epoch, batch, has_format_1_cuts});
  }

  // Of every byte. The first call may read all the data.
  nb::object digest() {
    Parts& own = parts();
    std::string digest;
    python_.run([&] {
      digest = own.session.feed().digest();
      own.session.console().end_live_line();
    });
    return text_of(digest);
  }

  nb::dict describe() {
    const Catalog& catalog = *parts().session.feed().catalog();
    const Manifest& manifest = catalog.manifest();
    nb::dict levels;
    for (const Input& input : manifest.inputs) {
      if (input.is_coded()) levels[text_of(input.name)] = list_of(input.levels);
    }
    std::string cuts;
    for (int64_t batch = 0; batch < catalog.batches(); ++batch)
      cuts += fmt::format("{} ", catalog.place(batch).rows);
    nb::dict about;
    about["rows"] = catalog.rows();
    about["batches"] = parts().stream.batches();
    about["window"] = parts().stream.window();
    about["features"] = list_of(manifest.feature_names);
    about["outputs"] = list_of(manifest.target_names);
    about["levels"] = levels;
    about["sampled data"] = text_of(sampled_data_digest(manifest));
    about["is sampled"] = has_sampled_files(manifest);
    about["cuts"] = text_of(digest_of(cuts));
    return about;
  }

 private:
  struct Parts {
    explicit Parts(const StreamCommand& command)
        : session(command.session), stream(session.feed(), command.stream) {
      if (!command.pins) return;
      try {
        pool.emplace();
      } catch (const Error& error) {
        session.console().warn(fmt::format("the batches are not pinned: {}", error.what()));
      }
    }

    std::optional<Block> next(int64_t end_epoch) {
      std::optional<Block> block = stream.next(end_epoch);
      session.console().end_live_line();
      if (!block && !std::exchange(has_ended_once, true)) session.warn_of_absent_chunks();
      if (!block || !pool) return block;
      for (Tensor& tensor : block->tensors) {
        for (Bytes* part : {&tensor.values, &tensor.indices, &tensor.offsets}) {
          if (part->size() > 0) *part = pool->copy_of(*part);
        }
      }
      return block;
    }

    Session session;
    Stream stream;
    std::optional<PinnedPool> pool;
    bool has_ended_once = false;
  };

  Parts& parts() {
    if (::getpid() != process_) {
      throw input_error("a stream belongs to the process that made it; make one in each worker");
    }
    if (!parts_) throw input_error("the stream is closed");
    return *parts_;
  }

  PythonHost python_;
  pid_t process_ = ::getpid();
  std::unique_ptr<Parts> parts_;
};

}  // namespace

std::vector<FlagUse> flags_of_stream() { return StreamFlags().line().flags_of("stream"); }

void bind_stream(nb::module_& module) {
  nb::class_<OpenStream>(module, "Stream")
      .def(nb::init<const nb::list&, const nb::bytes&, const nb::dict&, const nb::callable&>())
      .def("next", &OpenStream::next)
      .def("place", &OpenStream::place)
      .def("seek", &OpenStream::seek)
      .def("digest", &OpenStream::digest)
      .def("describe", &OpenStream::describe)
      .def("close", &OpenStream::close);
}

}  // namespace glmfeed::python
