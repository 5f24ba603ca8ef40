#include "kernel_shim.hpp"

#include <barrier>
#include <map>
#include <thread>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

// The threads of a block. They are kept, since starting them would take longer than most kernels.
class Team {
 public:
  explicit Team(unsigned size) : gate_(size + 1), block_barrier_(size) {
    for (unsigned i = 0; i < size; ++i) threads_.emplace_back([this, i] { serve(i); });
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    thread_ = nullptr;
    gate_.arrive_and_wait();
  }

  void run(unsigned blocks, const std::function<void()>& thread) {
    blocks_ = blocks;
    thread_ = &thread;
    gate_.arrive_and_wait();
    gate_.arrive_and_wait();
  }

  static void synchronize() {
    has_synchronized = true;
    own_team->block_barrier_.arrive_and_wait();
  }

 private:
  void serve(unsigned index) {
    own_team = this;
    threadIdx.x = index;
    for (gate_.arrive_and_wait(); thread_ != nullptr; gate_.arrive_and_wait()) {
      gridDim.x = blocks_;
      for (blockIdx.x = 0; blockIdx.x < blocks_; ++blockIdx.x) {
        (*thread_)();
        // The next block gets the same shared memory, which only a kernel with barriers uses.
        if (std::exchange(has_synchronized, false) && blockIdx.x + 1 < blocks_) {
          block_barrier_.arrive_and_wait();
        }
      }
      gate_.arrive_and_wait();
    }
  }

  static inline thread_local Team* own_team = nullptr;
  static inline thread_local bool has_synchronized = false;

  std::barrier<> gate_;
  std::barrier<> block_barrier_;
  unsigned blocks_ = 0;
  const std::function<void()>* thread_ = nullptr;
  std::vector<std::jthread> threads_;
};

}  // namespace

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread) {
  static std::map<unsigned, Team> teams;
  teams.try_emplace(threads, threads).first->second.run(blocks, thread);
}

}  // namespace stand_in

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
constinit thread_local dim3 threadIdx;
constinit thread_local dim3 blockIdx;
constinit thread_local dim3 gridDim;

void __syncthreads() { stand_in::Team::synchronize(); }
// NOLINTEND(readability-identifier-naming)
