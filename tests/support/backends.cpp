#include "support/backends.hpp"

#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {

std::vector<std::unique_ptr<Evaluator>> all_backends() {
  std::vector<std::unique_ptr<Evaluator>> backends;
  backends.push_back(make_reference_evaluator());
  backends.push_back(make_cpu_evaluator(1));
  for (size_t set = 0; set < cpu_instruction_sets().size(); ++set) {
    backends.push_back(make_cpu_evaluator(3, set));
  }
  return backends;
}

}  // namespace glmfeed::test
