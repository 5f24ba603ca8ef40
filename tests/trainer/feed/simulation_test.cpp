#include <algorithm>
#include <functional>
#include <map>

#include "base/random_bits.hpp"
#include "support/catch.hpp"
#include "trainer/feed/ledger.hpp"

namespace glmfeed::test {
namespace {

// The chance of each fault: for one message, or for one producer in one heartbeat.
struct Faults {
  double loss = 0;
  double duplication = 0;
  double delay = 0;
  double death = 0;
  double freeze = 0;
};

// The ledger among simulated producers, in simulated time. It throws when a rule is broken.
class Simulation {
 public:
  Simulation(uint64_t seed, int64_t slots, const std::vector<Seconds>& task_times, Faults faults)
      : seed_(random_bits(seed, 0)), slots_(slots), faults_(faults), ledger_({slots, slots}) {
    for (const Seconds task_time : task_times) join(task_time);
  }

  // Returns the tasks in the order of their delivery, as their answers name them.
  std::vector<int64_t> run_round(int64_t tasks,
                                 const trainer::Ledger::AffinityOf& affinity_of = {}) {
    ledger_.start_round(tasks, affinity_of);
    ++round_;
    std::vector<int64_t> delivered;
    for (const Seconds deadline = time_ + 3600; std::ssize(delivered) < tasks;) {
      if (time_ > deadline) throw run_error("stuck after {} tasks", delivered.size());
      const auto event = events_.extract(events_.begin());
      time_ = event.key();
      event.mapped()();
      while (ledger_.can_deliver()) {
        delivered.push_back(arrived_.extract(ledger_.deliver()).mapped());
        ++unreleased_;
        after(0.001 * random(), [this] {
          --unreleased_;
          ledger_.release();
        });
      }
      for (const trainer::Ledger::Grant& grant : ledger_.grant(time_))
        send(grant, std::ssize(delivered));
    }
    return delivered;
  }

  [[nodiscard]] Seconds time() const { return time_; }
  [[nodiscard]] int64_t retries() const { return ledger_.retries(); }
  [[nodiscard]] int64_t made_by(trainer::ProducerId producer) const {
    return producers_[producer].made;
  }

 private:
  struct Producer {
    Seconds task_time = 0;
    Seconds free_at = 0;
    Seconds frozen_until = 0;
    bool alive = true;
    int64_t held = 0;
    int64_t made = 0;
  };

  double random() { return random_uniform(seed_, counter_++); }
  void after(Seconds delay, std::function<void()> event) {
    events_.emplace(time_ + delay, std::move(event));
  }

  void join(Seconds task_time) {
    producers_.push_back({task_time});
    after(0, [this, id = std::ssize(producers_) - 1] { beat(id); });
  }

  void beat(trainer::ProducerId id) {
    Producer& producer = producers_[id];
    if (random() < faults_.death) {
      producer.alive = false;
      // Only a process that is killed closes its connection. A host that vanishes does not.
      if (random() < 0.5) after(0.1, [this, id] { ledger_.lost(id); });
      after(3 * random(), [this, task_time = producer.task_time] { join(task_time); });
      return;
    }
    if (random() < faults_.freeze) producer.frozen_until = time_ + 6 * random();
    if (time_ >= producer.frozen_until) ledger_.heard(id, {"p", 1, producer.held}, time_);
    after(wire::heartbeat_interval, [this, id] { beat(id); });
  }

  void send(const trainer::Ledger::Grant& grant, int64_t delivered) {
    if (grant.task < delivered || grant.task - delivered + unreleased_ >= slots_) {
      throw run_error("task {} was leased without a slot", grant.task);
    }
    if (random() < faults_.loss) return;
    Producer& producer = producers_[grant.producer];
    ++producer.held;
    producer.free_at = std::max(producer.free_at, time_) + producer.task_time * (0.5 + random());
    after(producer.free_at - time_, [this, grant, round = round_] { finish(grant, round); });
  }

  void finish(const trainer::Ledger::Grant& grant, int64_t round) {
    Producer& producer = producers_[grant.producer];
    if (!producer.alive) return;
    if (time_ < producer.frozen_until) {
      return after(producer.frozen_until - time_ + 1e-6,
                   [this, grant, round] { finish(grant, round); });
    }
    --producer.held;
    ++producer.made;
    if (random() < faults_.loss) return;
    do {
      after(random() < faults_.delay ? 8 * random() : 0.001 * random(), [this, grant, round] {
        const std::optional<int64_t> task = ledger_.answered(grant.lease, time_);
        if (task && (round != round_ || !arrived_.emplace(*task, grant.task).second)) {
          throw run_error("a stale or second answer was taken for task {}", *task);
        }
      });
    } while (random() < faults_.duplication);
  }

  uint64_t seed_;
  uint64_t counter_ = 0;
  int64_t slots_;
  Faults faults_;
  trainer::Ledger ledger_;
  Seconds time_ = 0;
  int64_t round_ = 0;
  int64_t unreleased_ = 0;
  std::multimap<Seconds, std::function<void()>> events_;
  std::vector<Producer> producers_;
  std::map<int64_t, int64_t> arrived_;
};

std::vector<int64_t> in_order(int64_t tasks) {
  std::vector<int64_t> all(tasks);
  for (int64_t task = 0; task < tasks; ++task) all[task] = task;
  return all;
}

TEST_CASE("Every task is delivered once and in order, under loss, duplication, delay and death") {
  int64_t retries = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    INFO("seed " << seed);
    const auto slots = static_cast<int64_t>(1 + random_bits(seed, 1) % 12);
    const std::vector<Seconds> task_times(1 + random_bits(seed, 2) % 6, 0.02);
    Simulation simulation(seed, slots, task_times, {0.03, 0.1, 0.02, 0.004, 0.004});
    const auto affinity_of = [&](int64_t task) {
      return seed % 2 == 0 ? trainer::Ledger::Affinity{}
                           : trainer::Ledger::Affinity{task / 3, task % 17};
    };
    for (const int64_t tasks : {60, 1, 40}) {
      REQUIRE(simulation.run_round(tasks, affinity_of) == in_order(tasks));
    }
    retries += simulation.retries();
  }
  CHECK(retries > 500);
}

TEST_CASE("Without faults nothing is made twice, and producers add up") {
  Simulation simulation(1, 16, std::vector<Seconds>(8, 0.02), {});
  REQUIRE(simulation.run_round(4000) == in_order(4000));
  CHECK(simulation.retries() == 0);
  CHECK(simulation.time() < 1.15 * 4000 * 0.02 / 8);
}

TEST_CASE("Keeping batches with their producers lets no slow one hold up the rest") {
  Simulation simulation(1, 16, {0.01, 0.01, 0.01, 0.1}, {});
  const auto affinity_of = [](int64_t task) { return trainer::Ledger::Affinity{{}, task % 100}; };
  REQUIRE(simulation.run_round(3000, affinity_of) == in_order(3000));
  CHECK(simulation.time() < 1.4 * 3000 * 0.01 / 3);
}

TEST_CASE("A slow producer is given less") {
  Simulation simulation(1, 16, {0.01, 0.01, 0.01, 0.1}, {});
  REQUIRE(simulation.run_round(3000) == in_order(3000));
  CHECK(simulation.made_by(3) < simulation.made_by(0) / 8);
  CHECK(simulation.time() < 1.25 * 3000 * 0.01 / 3);
}

}  // namespace
}  // namespace glmfeed::test
