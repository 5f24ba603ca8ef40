// The file is a line of text with the version, a msgpack map, and a digest of both.
#include "trainer/fit/checkpoint.hpp"

#include <filesystem>

#include "base/atomic_file.hpp"
#include "base/checksum.hpp"
#include "base/error.hpp"
#include "base/serializer.hpp"
#include "base/whole_file.hpp"
#include "data/data_digest.hpp"
#include "trainer/fit/checkpoint_format_1.hpp"

namespace glmfeed::trainer {
namespace {

constexpr std::string_view checkpoint_mark = "glmfeed checkpoint ";

std::string first_line(int version = checkpoint_format_version) {
  return fmt::format("{}{}\n", checkpoint_mark, version);
}

// Where the batches end, on which the order of a sweep's additions depends.
std::string digest_of_batches(const data::Manifest& manifest) {
  std::string text = std::to_string(manifest.batch_rows);
  for (const data::TextSpan& span : manifest.spans) text += fmt::format(" {}", span.rows);
  return digest_of(text);
}

// Bytes as an array of binaries, since one binary holds less than 4 GiB.
void list_pieces(Fields& field, std::string_view key, std::string& bytes) {
  if (field.is_loading()) {
    for (const auto piece : field.get<std::vector<std::string_view>>(key)) bytes += piece;
    return;
  }
  constexpr size_t piece_bytes = size_t{1} << 30U;
  std::vector<std::span<const char>> pieces;
  for (size_t at = 0; at < bytes.size(); at += piece_bytes)
    pieces.emplace_back(std::string_view(bytes).substr(at, piece_bytes));
  field.raw(key, std::as_const(pieces));
}

void list_checkpoint(Fields& field, Checkpoint::Origin& origin, Checkpoint::State& state) {
  field("flags", origin.flags);
  field("data", origin.data);
  field("inputs", origin.inputs);
  field("seconds", state.seconds);
  field.raw("history", state.history);
  field.raw("coefficients", state.coefficients);
  field.raw("centre", state.centre);
  // Every release can use the fields above, whatever the revision of its solvers' state.
  int revision = checkpoint_state_revision;
  field("state_revision", revision);
  if (revision != checkpoint_state_revision) return;
  field("batches", origin.batches);
  field("back_end", origin.back_end);
  list_pieces(field, "state", state.solvers);
  list_pieces(field, "sweep", state.sweep);
}

}  // namespace

Checkpoint::Checkpoint(CheckpointOptions options, Feed& feed, std::function<std::string()> back_end,
                       RunObserver& observer)
    : options_(std::move(options)),
      origin_{.flags = options_.flags,
              .data = feed.digest(),
              .batches = digest_of_batches(feed.catalog()->manifest())},
      back_end_(std::move(back_end)),
      due_(now() + options_.interval) {
  if (std::error_code absent; !std::filesystem::is_regular_file(options_.path, absent)) return;
  try {
    read(feed.catalog()->manifest(), observer);
  } catch (const Error& error) {
    throw input_error("[[checkpoint={}]]: {}; remove it to start anew", options_.path,
                      error.what());
  }
}

void Checkpoint::read(const data::Manifest& manifest, RunObserver& observer) {
  const std::string file = read_whole_file(options_.path);
  // A crash can leave a file of zeros.
  const bool is_blank = file.find_first_not_of('\0') == std::string::npos;
  if (!is_blank && !file.starts_with(checkpoint_mark.substr(0, file.size())))
    throw input_error("this is no checkpoint of a fit");
  const std::string_view body =
      std::string_view(file).substr(0, file.size() - std::min(file.size(), digest_of("").size()));
  if (file.substr(body.size()) != digest_of(body)) {
    return observer.warn(
        fmt::format("[[checkpoint={}]] is damaged, so the fit starts anew", options_.path));
  }
  const bool is_format_1 = body.starts_with(first_line(1));
  if (!is_format_1 && !body.starts_with(first_line()))
    throw input_error("its format needs a newer glmfeed");
  const std::string_view contents = body.substr(first_line().size());
  State state;
  Origin saved;
  if (is_format_1) {
    state = read_format_1(contents, saved);
  } else {
    Fields::load(contents, "its content",
                 [&](Fields& field) { list_checkpoint(field, saved, state); });
  }
  origin_.inputs = saved.inputs;
  if (const auto field = options_.difference(saved.flags)) {
    throw input_error("it is of a fit with other settings: {} differs", *field);
  }
  if (saved.data != (is_format_1 ? data::sampled_data_digest(manifest) : origin_.data))
    throw input_error("it is of a fit to other data");
  if (state.solvers.empty()) {
    observer.log(fmt::format("resuming from the coefficients in {}, {}", options_.path,
                             is_format_1 ? "whose format 1 cannot vouch for the data"
                                         : "whose solver state is of another release"));
    earlier_ = std::move(state);
    return;
  }
  if (saved.batches != origin_.batches)
    throw input_error("it is of a fit with another [[batch_rows]] or [[batch_bytes]]");
  if (saved.back_end != back_end_()) {
    observer.warn(fmt::format(
        "[[checkpoint={}]] was written on {}, so on {} the model's last digits may differ",
        options_.path, printable(saved.back_end, 80), back_end_()));
    state.sweep.clear();
  }
  observer.log(
      fmt::format("resuming from {}, after {:.3g} s of work", options_.path, state.seconds));
  earlier_ = std::move(state);
}

void Checkpoint::begin(const std::string& inputs, std::vector<double> centre) {
  centre_ = std::move(centre);
  if (std::exchange(origin_.inputs, inputs).value_or(inputs) == inputs) return;
  throw input_error(
      "[[checkpoint={}]]: it is of a fit with other data in [[validation]] or [[mask]]; remove it "
      "to start anew",
      options_.path);
}

void Checkpoint::write(State state) {
  const Seconds start = now();
  state.centre = centre_;
  origin_.back_end = back_end_();
  std::string body = Fields::save([&](Fields& field) { list_checkpoint(field, origin_, state); });
  body.insert(0, first_line());
  try {
    AtomicFile file(options_.path, "[[checkpoint]]");
    file.write(body);
    file.write(digest_of(body));
    file.commit();
  } catch (const Error& error) {
    throw run_error("{}", error.what());  // The path was good when the run began.
  }
  due_ = now() + std::max(options_.interval, 20 * (now() - start));
}

}  // namespace glmfeed::trainer
