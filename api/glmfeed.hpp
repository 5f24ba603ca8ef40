// The library's public header: a Session fits, tunes and applies models, and streams their data.
// It prints nothing, never exits, and installs no signal handler. See docs/library.md.
#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string_view>

#include "api/specs.hpp"

namespace glmfeed::producer {
struct Memory;
}
namespace glmfeed::trainer {
struct Model;
}

namespace glmfeed::api {

// A field or the data is wrong. Trying again gives the same error.
struct InputError : std::runtime_error {
  using runtime_error::runtime_error;
};

// The machine, the network or a producer failed. Trying again may work.
struct RunError : std::runtime_error {
  using runtime_error::runtime_error;
};

// The observer asked to stop.
struct Cancelled : std::runtime_error {
  Cancelled() : runtime_error("interrupted") {}
};

// Both end a run. If it has a checkpoint, `suspend` leaves its producers waiting for the next one.
enum class StopRequest { no, cancel, suspend };

struct Pass {
  int64_t number = 0;
  Real objective, relative_gap;
  double rows_per_second = 0;
  bool has_validation_scores = false;
  std::string line;  // All of this, for a log.
};

// Hears of a run, on the calling thread, except that `serve` logs and warns on threads of its own.
class Observer {
 public:
  virtual ~Observer() = default;

  // Asked several times a second, also while nothing arrives.
  virtual StopRequest stop_wanted() { return StopRequest::no; }
  virtual void warn(const std::string& /*line*/) {}
  virtual void log(const std::string& /*line*/) {}
  virtual void pass_done(const Pass& pass) { log(pass.line); }
  // Asked for each batch. A status replaces the one before it, and an empty one removes it.
  virtual bool wants_status() { return false; }
  virtual void status(const std::string& /*line*/) {}
  // Tables for people that are ready before the run ends: a search's trials, a sweep's lines.
  virtual bool wants_tables() { return false; }
  virtual void table(const std::string& /*text*/) {}
};

// A column of a table of results, which has either texts or numbers. NaN is missing.
struct Column {
  std::string name;
  Texts texts;
  std::vector<double> numbers;
};

// A fitted model. Copies share it.
class Model {
 public:
  explicit Model(trainer::Model model, std::string path = {});
  static Model load(const std::string& path);
  static Model parse(std::string_view json);

  [[nodiscard]] const std::vector<std::vector<double>>& coef() const;  // By output and feature.
  [[nodiscard]] const std::vector<double>& intercept() const;
  [[nodiscard]] const Texts& features() const;  // Empty where the data has no names.
  [[nodiscard]] const Texts& outputs() const;
  [[nodiscard]] double objective() const;
  [[nodiscard]] bool converged() const;

  [[nodiscard]] std::string json() const;     // The model file, which has everything else.
  [[nodiscard]] std::string summary() const;  // The table of coefficients.
  [[nodiscard]] std::string html() const;
  // One of those that `export` writes, such as "coefficients".
  [[nodiscard]] std::vector<Column> table(const std::string& name) const;

 private:
  friend class Session;

  std::shared_ptr<const trainer::Model> model_;
  std::string path_;  // If it was loaded.
};

// A result for people, and as one JSON object.
struct Report {
  std::string text;
  std::string json;
};

struct FitResult {
  std::optional<Model> model;  // Empty for a shard of a search, and if every trial failed.
  std::string failure;         // Why there is no optimum, and what to do. Empty if there is one.
  Report report;
};

struct Predictions {
  std::vector<double> means;  // By row, then output. NaN where an input is missing. With
                              // `interval`, each is followed by its two ends.
  int64_t rows = 0;
  Report report;  // The scores, if the data has targets.
  // For spikes, the bins are consecutive within each of these: the first's start, and the last's
  // end.
  std::vector<std::pair<double, double>> intervals;
  std::vector<Column> diagnostics;  // If they were asked for, as the table of that name.
};

// One array of a batch. Its memory is writable, and lasts as long as a pointer to it does.
struct Array {
  std::string name;
  std::string dtype;  // As NumPy names it.
  Counts shape;
  std::shared_ptr<std::byte> values;  // In C order, or those of a CSR matrix.
  std::shared_ptr<int32_t> indices;
  std::shared_ptr<int64_t> offsets;
  bool is_sparse = false;
  std::string time_type;  // If int64 values are times or durations, such as "datetime64[ns]".
};

// Batches for a training loop of the caller's own. One thread at a time may use it.
class Stream {
 public:
  struct Place {
    int64_t epoch = 0;
    int64_t batch = 0;
    bool has_format_1_cuts = false;  // Batches stop at each file's end, until this epoch ends.
    // The rest lets any rank of any number go on from here. With a `world_size` of 0, it is unread.
    int64_t rank = 0;
    int64_t world_size = 0;
    int64_t first_epoch = 0;
    int64_t end_epoch = 0;
    int64_t steps = 0;
    std::vector<std::vector<Counts>> earlier_ranks;
  };

  struct Description {
    int64_t rows = 0;
    int64_t batches = 0;  // Of this rank in an epoch.
    int64_t shuffle_window = 0;
    Texts features, outputs;
    std::vector<std::pair<std::string, Texts>> levels;  // For each category.
    std::string sampled_digest;                         // Of the data.
    bool is_sampled = false;                            // That digest leaves some bytes out.
    std::string batch_digest;                           // Of where the batches end.
    bool has_patches = false;
  };

  virtual ~Stream() = default;

  // Empty from `end_epoch` on. If it throws, the next call tries the same batch again.
  virtual std::vector<Array> next(int64_t end_epoch) = 0;
  virtual int64_t epoch() = 0;  // Of the next batch.
  // After a rank's last batch of an epoch it is the next epoch's start, unless others may have
  // more.
  virtual Place place() = 0;
  // The place of another rank stands for all of its ranks, each after as many steps.
  virtual void seek(Place place) = 0;
  virtual Description describe() = 0;
  virtual std::string digest() = 0;  // Of every byte. The first call may read all the data.
};

// How messages name a field: skip_footer=1, or --skip-footer 1. Python's spelling is that of
// keywords, except that it calls no_intercept by scikit-learn's name, fit_intercept.
enum class Spelling { keywords, flags, python };

struct SessionOptions {
  Spelling spelling = Spelling::keywords;
  std::string program;  // The glmfeed that `producers` runs. Empty: the one beside the library.
  std::shared_ptr<const producer::Memory> memory;  // Data that the Python binding lends.
};

// Each call checks its spec, starts the producers that it needs, and ends them again.
class Session {
 public:
  Session() = default;
  // The observer must outlive the session and its streams.
  explicit Session(Observer& observer, SessionOptions options = {})
      : observer_(&observer), options_(std::move(options)) {}

  FitResult fit(const FitSpec& spec) const;
  FitResult tune(const TuneSpec& spec) const;
  Predictions predict(const Model& model, const PredictSpec& spec) const;
  Report profile(const ProfileSpec& spec) const;
  Report inspect(const InspectSpec& spec) const;
  std::unique_ptr<Stream> stream(const StreamSpec& spec) const;
  // Works as a producer, and returns when the run ends or the observer asks to stop.
  void serve(const ServeSpec& spec) const;
  // Writes an .npz for nemos, or a table as .csv or .parquet: by default the coefficients, or a
  // recording's filters.
  void export_model(const Model& model, const std::string& output, const Text& table = {}) const;

  [[nodiscard]] Observer& observer() const { return *observer_; }
  [[nodiscard]] const SessionOptions& options() const { return options_; }

 private:
  static Observer& silent() {
    static Observer observer;  // It has no state.
    return observer;
  }

  Observer* observer_ = &silent();
  SessionOptions options_;
};

}  // namespace glmfeed::api
