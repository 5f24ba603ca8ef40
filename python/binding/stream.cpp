// A stream with its flags, its session and any pinned memory.
#include "trainer/feed/stream.hpp"

#include "base/checksum.hpp"
#include "cli/data_flags.hpp"
#include "cli/session.hpp"
#include "data/data_digest.hpp"
#include "python/binding/arrays.hpp"
#include "python/binding/python_host.hpp"
#include "trainer/backend/device/pinned_pool.hpp"

namespace glmfeed::python {
namespace {

struct StreamCommand {
  cli::SessionOptions session;
  trainer::StreamOptions stream;
  bool pins = false;
};

class StreamFlags : cli::DataFlags<StreamCommand> {
 public:
  StreamFlags() {
    cli::Flags flags = line_.add_command("stream", "", "");
    add_data_and_spikes(flags);
    cli::add_session_flags(flags, command_.session);
    trainer::EpochOptions& epochs = command_.stream.epochs;
    flags.choice<data::Missing>("--missing", command_.session.dataset.missing, "");
    flags.choice<trainer::Shuffling>("--shuffle", command_.stream.shuffle, "");
    flags.count("--shuffle-window", command_.stream.window, 1, wire::max_prefetch, "");
    flags.count("--seed", epochs.seed, 0, max_count, "");
    flags.count("--rank", epochs.rank, 0, wire::max_prefetch, "");
    flags.count("--world-size", epochs.world_size, 1, wire::max_prefetch, "");
    flags.flag("--drop-last", epochs.drop_last, "");
    flags.flag("--pin-memory", command_.pins, "");
    command_.session.dataset.as_arrays = true;
    command_.session.feed.cache_bytes = 0;
    command_.session.feed.use = trainer::DataUse::epochs;
  }

  [[nodiscard]] const cli::CommandLine& line() const { return line_; }

  StreamCommand parse(const std::vector<std::string>& arguments) {
    line_.parse(arguments);
    const trainer::EpochOptions& epochs = command_.stream.epochs;
    if (epochs.rank >= epochs.world_size) {
      throw input_error("--rank {} must be below --world-size {}", epochs.rank, epochs.world_size);
    }
    if (epochs.drop_last && command_.session.dataset.missing == data::Missing::drop) {
      throw input_error("--drop-last cannot make batches even, since --missing drop shortens them");
    }
    return with_spikes();
  }

 private:
  cli::CommandLine line_{"", ""};
};

// A table's one target is a vector, as that of an array is.
std::vector<int64_t> shown_shape(const data::TensorType& type, const data::Manifest& manifest) {
  const bool is_table = data::find_input(manifest.inputs, data::Role::feature) != nullptr;
  const bool is_vector = is_table && type.name != data::features_name &&
                         type.name != data::codes_name && type.columns() == 1;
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
    std::optional<data::Block> block;
    python_.run([&] { block = own.next(end_epoch); });
    if (!block) return nb::none();
    const data::Manifest& manifest = own.session.feed().catalog()->manifest();
    nb::dict arrays;
    for (size_t t = 0; t < manifest.schema.size(); ++t) {
      const data::TensorType& type = manifest.schema[t];
      arrays[text_of(type.name)] = view_of(block->tensors[t], shown_shape(type, manifest));
    }
    return arrays;
  }

  nb::tuple place() {
    const trainer::Stream::Place place = parts().stream.place();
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
    const data::Catalog& catalog = *parts().session.feed().catalog();
    const data::Manifest& manifest = catalog.manifest();
    nb::dict levels;
    for (const data::Input& input : manifest.inputs) {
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
    about["sampled data"] = text_of(data::sampled_data_digest(manifest));
    about["is sampled"] = data::has_sampled_files(manifest);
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

    std::optional<data::Block> next(int64_t end_epoch) {
      std::optional<data::Block> block = stream.next(end_epoch);
      session.console().end_live_line();
      if (!block && !std::exchange(has_ended_once, true)) session.warn_of_absent_chunks();
      if (!block || !pool) return block;
      for (data::Tensor& tensor : block->tensors) {
        for (Bytes* part : {&tensor.values, &tensor.indices, &tensor.offsets}) {
          if (part->size() > 0) *part = pool->copy_of(*part);
        }
      }
      return block;
    }

    cli::Session session;
    trainer::Stream stream;
    std::optional<trainer::PinnedPool> pool;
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

std::vector<cli::FlagUse> flags_of_stream() { return StreamFlags().line().flags_of("stream"); }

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
