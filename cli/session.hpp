// An open feed with its producers and its console, as every command that reads data needs.
#pragma once

#include <memory>
#include <string>

#include "cli/console.hpp"
#include "cli/local_producers.hpp"
#include "cli/options.hpp"
#include "cli/trainer_metrics.hpp"

namespace glmfeed::cli {

class Session {
 public:
  // Returns once the data is described and indexed. A `device` may start meanwhile, and must
  // outlive the session.
  explicit Session(const SessionOptions& options, trainer::DeviceChoice* device = nullptr);

  Console& console() { return console_; }
  trainer::Feed& feed() { return feed_; }
  [[nodiscard]] const producer::Root& root() const { return root_; }
  [[nodiscard]] int64_t threads() const { return threads_; }

  // On the device that suits this data.
  std::unique_ptr<trainer::Evaluator> make_evaluator(trainer::DeviceChoice& device,
                                                     trainer::Likelihood likelihood, bool caches);
  // Throws if writing to `output` would replace one of the data's files.
  void protect_inputs_from(const std::string& output) const;
  // Cached batches from producers in threads are views of npy files. Throws if one was written to.
  void check_mapped_files() const;
  // Call it after a pass.
  void warn_of_absent_chunks();

 private:
  // Has producers wait for the next trainer, if a run that can resume is cut short by anything but
  // Ctrl-C.
  class ProducerHold {
   public:
    ProducerHold(trainer::Feed& feed, const Console& console, bool resumes)
        : feed_(feed), console_(console), resumes_(resumes) {}
    ProducerHold(const ProducerHold&) = delete;
    ProducerHold& operator=(const ProducerHold&) = delete;
    ~ProducerHold();

   private:
    trainer::Feed& feed_;
    const Console& console_;
    bool resumes_;
  };

  int64_t threads_;
  producer::Root root_;
  Console console_;
  std::unique_ptr<TrainerMetrics> metrics_;
  wire::Context context_;
  trainer::Feed feed_;
  ProducerHold producer_hold_;
  std::unique_ptr<LocalProducers> producers_;
};

int64_t threads_of(const SessionOptions& options);

// Throws if both name one file.
void protect_input(const std::string& input, const std::string& output);

}  // namespace glmfeed::cli
