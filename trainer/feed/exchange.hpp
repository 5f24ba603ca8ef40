// Runs the ledger against real producers, on a thread of its own, so that leases and heartbeats
// go on while the caller computes.
#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "trainer/feed/ledger.hpp"
#include "trainer/feed/options.hpp"
#include "trainer/feed/slot_pool.hpp"
#include "trainer/feed/stats.hpp"
#include "trainer/feed/unpackers.hpp"
#include "wire/codec.hpp"
#include "wire/listener.hpp"

namespace glmfeed::trainer {

// Consecutive tasks of a round.
struct Series {
  int64_t tasks = 0;
  std::function<wire::Task(int64_t)> task;  // Called on the exchange's thread.
  std::vector<std::shared_ptr<const wire::Broadcast>> broadcasts;  // Those that the tasks name.
};

class Exchange {
 public:
  struct Delivery {
    wire::Answer answer;  // A failure, or a result that has been checked against its task.
    std::string producer;
    std::shared_ptr<const void> slot;  // Frees the slot when released, on any thread.
  };

  // A line for the log: who joined, who left, and what went wrong.
  struct Event {
    std::string line;
    bool is_fault = false;
  };

  // The settings that may change within a run.
  struct JobUpdate {
    data::Dataset dataset;
    std::optional<data::Manifest> manifest;
    Prefetch prefetch;
    int64_t most_batch_bytes = 0;  // A generous bound on a batch's size. 0 until batches are known.
  };

  // Binds the sockets. `cache_bytes` is for each producer.
  Exchange(const wire::Context& context, const FeedOptions& options,
           std::optional<int64_t> cache_bytes, const JobUpdate& update);

  [[nodiscard]] const wire::Address& address() const { return listener_.address(); }
  // Keeps the destructor from sending End, so that producers wait for the next trainer.
  void keep_producers() { keeps_producers_ = true; }

  // Sends the data set and manifest to all producers, present and future, ahead of any later lease.
  void publish(const JobUpdate& update);
  void limit(Prefetch prefetch, int64_t most_producers);
  // Starts a new round without tasks, and abandons the previous one. With a catalog, its tasks must
  // be about slices, and go to the producers that have read or cached those rows' neighbours.
  void start_round(const std::shared_ptr<const data::Catalog>& catalog);
  void extend_round(Series series);
  // The round's next result, or nothing if the time is up first.
  std::optional<Delivery> next(Seconds timeout);

  // Waits until `count` producers are live or the time is up, and returns how many are.
  int64_t await_producers(int64_t count, Seconds timeout);
  // Waits until producers have finished all leases, even of abandoned rounds. False on a timeout.
  bool await_idle(Seconds timeout);
  std::vector<Event> take_events();
  [[nodiscard]] FeedStats stats() const;
  void reset_stats();

 private:
  // The most messages of one socket in a row, so that no peer can keep the thread from leasing.
  static constexpr int max_messages = 256;

  // What a delivery needs in order to free its slot, since it may outlive the exchange.
  struct Shared {
    std::mutex mutex;
    wire::Wakeup wakeup;
    Ledger ledger{{}};
    StageClock clock;
    // Until then leases may gather, to share a message and the wake-ups that it causes.
    Seconds gathering_end = 0;
    bool is_woken = false;  // For leases, which the exchange's thread has yet to grant.

    [[nodiscard]] bool is_gathering() const { return ledger.may_defer() && now() < gathering_end; }
    // Whether the caller is to wake the exchange's thread, which it does without the lock.
    bool must_wake();
  };
  // A connected producer. One that reconnects gets a new id, so whatever was sent to a peer has
  // reached it or will. An id is an index into `stats_.producers`.
  struct Peer {
    Bytes route;
    std::string attachment;
    std::vector<int64_t> broadcasts;  // The ids of those that it holds.
    int64_t corrupted_answers = 0;    // Consecutive answers with a wrong checksum.
    bool is_refused = false;
    int64_t sealing = 0;  // The id of its secret, if it has one.
    // What it has sent over the data socket, for as long as it has a secret that it has not used.
    std::optional<int64_t> unsealed_bytes;
  };
  // A message from a data socket, or one answer of it.
  struct Message {
    wire::Frames frames;
    int64_t socket_bytes = 0;
    bool is_sealed = false;
  };
  struct Arrival {
    wire::Answer answer;
    ProducerId producer = 0;
    Seconds time = 0;
  };

  bool wait(std::condition_variable& event, std::unique_lock<std::mutex>& lock, Seconds timeout,
            const auto& done);
  [[nodiscard]] wire::Task task_at(int64_t number) const;

  // These run on the exchange's thread, and take the lock themselves.
  void run(const std::stop_token& stop);
  void receive(wire::Socket& socket, Unpackers& unpackers);
  Seconds serve_control();
  [[nodiscard]] bool is_slow_to_unpack(const Message& message) const;
  // These run on an unpacker's thread or the exchange's, and take the lock themselves.
  void unpack_aside(Message& message);
  void on_message(Message& message);
  void on_answer(Message message);
  // These run on either too, under the lock.
  void settle(wire::Answer answer, const Message& message);
  void note_socket(ProducerId producer, const Message& message);
  void on_corrupted_answer(const wire::Frames& frames);
  void on_bad_answer(const wire::Frames& frames, const Error& error);
  void count_malformed(std::string_view what, const Error& error);
  // These run only on the exchange's thread, under the lock.
  void on_hello(const wire::Frames& frames);
  void remove_producer(ProducerId producer, bool has_died);
  void note_presence(ProducerId producer, std::string_view change);
  void note_refusals();
  void send_leases();
  void send_once(ProducerId producer, const wire::Broadcast& broadcast);
  void send(ProducerId producer, const Bytes& header, wire::Frames frames = {});
  void send_to_all(const Bytes& message);

  bool remote_;
  bool needs_sums_;  // Refuses a producer that cannot answer a SumTask.
  std::atomic<bool> keeps_producers_ = false;
  std::atomic<int64_t> most_batch_bytes_ = 0;
  std::atomic<bool> are_batches_encoded_ = false;  // They are compressed, or have indices to check.

  // Only the exchange's thread uses the sockets, and what follows them here.
  wire::Listener listener_;
  std::map<std::string, ProducerId, std::less<>> ids_;  // By route.
  std::vector<ProducerId> departed_;                    // A send found them disconnected.
  Seconds next_heartbeat_ = 0;
  bool has_warned_of_keys_ = false;

  // The mutex guards all that follows.
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::mutex& mutex_ = shared_->mutex;
  Ledger& ledger_ = shared_->ledger;
  StageClock& clock_ = shared_->clock;
  std::condition_variable changed_;
  std::condition_variable deliverable_;
  std::map<ProducerId, Peer> peers_;
  std::vector<std::pair<ProducerId, wire::End>> refusals_;  // Those that are yet to be sent.
  int64_t failures_ = 0;
  bool has_noted_unsealed_ = false;
  std::unique_ptr<SlotPool> pool_;
  wire::Job job_;
  Bytes job_message_;                   // Empty while the job has unsent changes.
  std::map<int64_t, Series> series_;    // The round's unfinished ones, by where their tasks end.
  std::map<int64_t, Arrival> arrived_;  // By task. Bounded by the slots.
  Seconds ready_ = 0;  // When the last delivered answer and all before it had arrived.
  int64_t earlier_retries_ = 0;
  FeedStats stats_;
  std::vector<Event> events_;
  std::exception_ptr failure_;

  std::jthread thread_;  // Last, so that it ends before anything else is destroyed.
};

}  // namespace glmfeed::trainer
