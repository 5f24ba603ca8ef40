#include "trainer/solve/stochastic/loss_monitor.hpp"

#include <cmath>

#include "base/serializer.hpp"

namespace glmfeed::trainer {

void LossMonitor::start(const Coefficients& coefficients, double pass, int64_t iteration,
                        const Coefficients& last_iterate) {
  started_ = {std::make_shared<Coefficients>(coefficients),
              {pass, iteration, now() - settings_.started}};
  last_iterate_ = last_iterate;
  ask_probe();
}

void LossMonitor::ask_probe() {
  Query query = outputs_.problem().query(Rows::sample);
  query.is_for_loss = true;
  outputs_.add(*started_.coefficients, query);
  if (!last_iterate_.empty()) outputs_.add(last_iterate_, query);
  sums_ = settings_.probe(std::move(query));
}

void Snapshot::list_fields(Fields& field) {
  field.shared_value("coefficients", coefficients);
  field("point", point);
  field("noise", noise);
}

void ScoredSnapshot::list_fields(Fields& field) {
  field("snapshot", snapshot);
  field("objective", objective);
  field("loss", loss);
  field("losses", losses);
  field("gradients", gradients);
}

void LossMonitor::list_fields(Fields& field) {
  bool was_busy = is_busy();
  field("is_busy", was_busy);
  field("started", started_);
  field("last_iterate", last_iterate_);
  field("points", points_);
  field("biases", biases_);
  field("bias", bias_);
  field("known", known_);
  field("fall", fall_);
  if (field.is_loading() && was_busy) ask_probe();
}

Snapshot LossMonitor::finish() {
  const Sums sums = sums_.get();
  const Outputs::Value value = outputs_.value(sums, 0, *started_.coefficients);
  if (!last_iterate_.empty()) {
    started_.noise =
        outputs_.value(sums, outputs_.set_size(), last_iterate_).objective - value.objective;
  }
  started_.point.objective = value.objective;
  started_.point.loss = value.loss;
  return std::move(started_);
}

void LossMonitor::record(const Snapshot& snapshot) {
  if (std::isfinite(snapshot.point.objective)) points_.push_back(snapshot.point);
}

void LossMonitor::calibrate(const ScoredSnapshot& scored) {
  const TracePoint& probed = scored.snapshot.point;
  if (!std::isfinite(scored.objective - probed.objective)) return;
  bias_ = probed.objective - scored.objective;
  const double pass = probed.pass;
  const auto halfway = std::ranges::lower_bound(points_, pass / 2, {}, &TracePoint::pass);
  if (known_ && known_->pass >= pass / 2 && known_->pass < pass) {
    fall_ = (known_->objective - scored.objective) / (pass - known_->pass);
  } else if (halfway != points_.end() && halfway->pass < pass) {
    fall_ = (halfway->objective - probed.objective) / (pass - halfway->pass);
  }
  known_ = TracePoint{.pass = pass, .objective = scored.objective};
  while (biases_.size() < points_.size() && points_[biases_.size()].pass <= pass) {
    biases_.push_back(bias_);
  }
}

double LossMonitor::objective(const Snapshot& snapshot) const {
  return std::max(0.0, snapshot.point.objective - bias_);
}

// Close to the target, the probe is too noisy to tell. Then the next look comes when the target
// would be reached if the objective went on falling as it has, which is early, since it slows down.
bool LossMonitor::may_reach(const Snapshot& snapshot, double target) const {
  const double own = objective(snapshot);
  if (settings_.is_probe_whole) return own <= target;
  const auto rows = static_cast<double>(settings_.probe_rows);
  if (!known_) return own * (1 - 5 / std::sqrt(rows)) <= target;
  const double doubt = 30 * own / rows + std::abs(own - known_->objective) / 4;
  const double pass = known_->pass;
  const double wait = fall_ > 0 ? (known_->objective - target) / fall_ : pass;
  const bool is_due = snapshot.point.pass >= pass + std::clamp(1.25 * wait, pass / 16, pass / 2);
  return own + (is_due ? -doubt : doubt) <= target;
}

PassScores LossMonitor::validate(const Snapshot& snapshot) const {
  const Coefficients& coefficients = *snapshot.coefficients;
  Query query = outputs_.problem().query(Rows::sample);
  query.is_for_loss = true;
  outputs_.add(coefficients, query, SumsWanted::gradient, Measure::error);
  std::future<Sums> training = settings_.probe(query);
  const size_t losses = outputs_.add(coefficients, query);
  const Sums held_out = settings_.validation(std::move(query)).get();
  return {std::max(0.0, snapshot.point.loss - bias_), outputs_.error(training.get(), 0),
          outputs_.value(held_out, losses, coefficients).loss, outputs_.error(held_out, 0)};
}

std::vector<TracePoint> LossMonitor::trace() const {
  std::vector<TracePoint> points = points_;
  for (size_t i = 0; i < points.size(); ++i) {
    const double bias = std::min(points[i].loss, i < biases_.size() ? biases_[i] : bias_);
    points[i].objective -= bias;
    points[i].loss -= bias;
  }
  return points;
}

}  // namespace glmfeed::trainer
