// The layout is frozen, so nothing here follows the present solvers' types. Numbers have the
// machine's byte order and no padding. A list or a string starts with a count of 8 bytes, an
// optional with a bool, and a shared pointer with its number: 0 for null, and the next unused one
// if its object follows.
#include "trainer/fit/checkpoint_format_1.hpp"

#include <cstring>

namespace glmfeed::trainer {
namespace {

class Format1Reader {
 public:
  using Vectors = std::vector<std::vector<double>>;

  explicit Format1Reader(std::string_view bytes) : rest_(bytes) {}

  // Nothing is allocated before `take` has found the bytes for it.
  std::string_view take(size_t count, size_t item_bytes = 1) {
    if (count > rest_.size() / item_bytes) throw input_error("its state ends too early");
    const std::string_view taken = rest_.substr(0, count * item_bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T number() {
    T value{};
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }
  bool flag() { return number<uint8_t>() != 0; }
  std::string_view list(size_t item_bytes) { return take(number<uint64_t>(), item_bytes); }
  // Every item takes some bytes, so a wrong count soon runs out of them.
  void for_each_item(const auto& read_item) {
    for (auto left = number<uint64_t>(); left > 0; --left) read_item();
  }

  Vectors descent_solver(size_t outputs) {
    take(1 + 4);  // Whether it is a pilot, and the pilot's queries.
    Vectors coefficients(outputs);
    for (std::vector<double>& own : coefficients) own = descent();
    return coefficients;
  }

  Vectors theta_solver(size_t outputs) {
    take(likelihood_bytes);
    if (flag()) {  // The previous descent's solution, which is the next one's warm start too.
      take(4 + word);
      vectors();
      skip_vectors(2);
      take(likelihood_bytes);
    }
    take(4 * word + 2);  // The status, the spacing of the thetas, and two flags.
    return descent_solver(outputs);
  }

  Vectors stochastic_solver(size_t outputs) {
    skip_stepper(outputs);
    skip_loss_monitor();
    take(4 * word + 4 + 4 + word);  // The step backoff, and when the solver began.
    skip_optional(trace_point_bytes);
    skip_optional(word);
    take(2 * word + 1);        // The passes, the steps, and whether the pass is unscored.
    snapshot();                // The intercepts alone.
    snapshot();                // The best.
    size_t kept = snapshot();  // The latest.
    if (flag()) snapshot();    // A doubted one.
    take(1 + word);
    for_each_item([&] { snapshot(); });  // Those that may have reached the target loss.
    skip_optional(scores_bytes);
    if (flag()) snapshot();  // The best on the validation rows.
    take(2 * word + 1);
    if (flag()) scored_snapshot();  // SVRG's anchor.
    take(word);
    skip_optional(4);
    if (flag()) kept = scored_snapshot();  // The result.
    if (flag()) snapshot();                // The result with exact zeros.
    return objects_[kept];
  }

  PassRecord pass_record() {
    PassRecord record{real(), real(), real(), real()};
    if (flag()) record.scores = PassScores{real(), real(), real(), real(), real()};
    return record;
  }

 private:
  static constexpr size_t word = 8;
  static constexpr size_t likelihood_bytes = 4 + 4 + word;
  static constexpr size_t trace_point_bytes = 5 * word;
  static constexpr size_t scores_bytes = 5 * word;

  double real() { return number<double>(); }
  std::vector<double> vector() {
    std::vector<double> values;
    for_each_item([&] { values.push_back(real()); });
    return values;
  }
  Vectors vectors() {
    Vectors all;
    for_each_item([&] { all.push_back(vector()); });
    return all;
  }
  void skip_vectors(int count) {
    for (int i = 0; i < count; ++i) list(word);
  }
  void skip_optional(size_t bytes) {
    if (flag()) take(bytes);
  }

  // Returns the pointer's place in `objects_`.
  size_t pointer(const auto& read_object) {
    const auto place = number<uint64_t>();
    if (place < objects_.size()) return place;
    read_object(objects_.emplace_back());
    return objects_.size() - 1;
  }

  void skip_cholesky() {
    const size_t side = list(word).size() / word;  // The scales, and then the upper triangle.
    for (size_t j = 0; j < side; ++j) take(j + 1, word);
  }

  void skip_curvature() {
    pointer([&](Vectors& /*unused*/) {
      const bool is_whole = flag();
      list(3 * word);  // The matrix's blocks, its values, and its terms of rank one.
      list(word);
      for_each_item([&] {
        take(word);
        list(word);
      });
      take(2);
      list(word);  // The skipped features.
      if (is_whole) return for_each_item([&] { skip_cholesky(); });
      take(2 * word);  // The ridge and the block size, the means, and the inverse diagonal.
      skip_vectors(2);
      for_each_item([&] {
        take(word);
        skip_cholesky();
      });
      list(word);
    });
  }

  std::vector<double> descent() {
    constexpr int32_t first_kind_of_hessian = 3;
    if (number<int32_t>() >= first_kind_of_hessian) {  // Each kind has its own convergence test.
      take(8 * word + 3);
    } else {
      skip_vectors(2);
      take(1);
    }
    take(1);
    for_each_item([&] {  // The pairs of L-BFGS.
      skip_vectors(2);
      take(word);
    });
    skip_curvature();
    const bool is_starting = number<int32_t>() == 0;
    skip_optional(4);  // Why it stopped.
    std::vector<double> coefficients = vector();
    take(word);  // The objective and the gradient.
    list(word);
    if (flag()) {
      std::vector<double> warm_start = vector();
      if (is_starting) coefficients = std::move(warm_start);
    }
    take(word);  // The null objective, the step, and the record of progress.
    list(word);
    take(1 + 4);
    skip_vectors(2);
    take(3 * word + 4);
    return coefficients;
  }

  void skip_stepper(size_t outputs) {
    for (size_t k = 0; k < outputs; ++k) {  // The step sizes.
      list(word);
      skip_curvature();
      take(4 * word);
    }
    take(4 + word);  // The schedule, the units, and the mean weight.
    pointer([&](Vectors& /*unused*/) { list(word); });
    take(word);
    vectors();  // The iterate and its velocities.
    vectors();
    take(word);
    vectors();  // The average.
    take(word);
    vectors();  // The anchor and its gradients.
    vectors();
    take(6 * word);
  }

  void skip_loss_monitor() {
    take(1);
    snapshot();
    vectors();  // The last iterate, the trace, and its biases.
    list(trace_point_bytes);
    list(word);
    take(word);
    skip_optional(trace_point_bytes);
    take(word);
  }

  // Both return the place of the snapshot's coefficients in `objects_`.
  size_t snapshot() {
    const size_t place = pointer([&](Vectors& coefficients) { coefficients = vectors(); });
    take(trace_point_bytes + word);
    return place;
  }
  size_t scored_snapshot() {
    const size_t place = snapshot();
    take(2 * word);  // The objective and the loss, and each output's loss and gradient.
    list(word);
    vectors();
    return place;
  }

  std::string_view rest_;
  // One for each pointer so far, from null on. Only those of snapshots are filled in.
  std::vector<Vectors> objects_ = std::vector<Vectors>(1);
};

}  // namespace

Checkpoint::State read_format_1(std::string_view contents, Checkpoint::Origin& origin) {
  Format1Reader reader(contents);
  reader.for_each_item([&] { origin.flags.emplace_back(reader.list(1)); });
  origin.data = reader.list(1);
  if (reader.flag()) reader.list(1);  // The digests of other inputs and of the batches,
  reader.list(1);
  reader.list(1);  // and the back end.
  return {.seconds = reader.number<double>(), .format_1 = std::string(reader.list(1))};
}

void migrate_format_1(Checkpoint::State& state, std::span<const Problem> parts,
                      const FitOptions& options) {
  const std::string dump = std::exchange(state.format_1, std::nullopt).value_or("");
  Format1Reader reader(dump);
  try {
    for (const Problem& part : parts) {
      const size_t outputs = part.outputs.size();
      state.coefficients.push_back(is_stochastic(options.method) ? reader.stochastic_solver(outputs)
                                   : options.estimates_theta     ? reader.theta_solver(outputs)
                                                                 : reader.descent_solver(outputs));
    }
    reader.for_each_item([&] { state.history.push_back(reader.pass_record()); });
  } catch (const Error& error) {
    throw input_error("[[checkpoint]]: {}; remove it to start anew", error.what());
  }
}

}  // namespace glmfeed::trainer
