// Session::stream: the feed's batches as arrays, in pinned memory if that is wanted.
#include "trainer/feed/stream/stream.hpp"

#include "api/field_table.hpp"
#include "api/open_feed.hpp"
#include "api/spelling.hpp"
#include "api/syntax.hpp"
#include "base/checksum.hpp"
#include "data/data_digest.hpp"
#include "trainer/backend/device/pinned_pool.hpp"

namespace glmfeed::api {
namespace {

FeedPlan plan_stream(const StreamSpec& spec) {
  if (spec.rank >= spec.world_size) {
    throw input_error("[[rank={}]] must be below [[world_size={}]]", spec.rank.value(),
                      spec.world_size.value());
  }
  const data::Missing missing =
      syntax::chosen<data::Missing>(spec.missing)
          .value_or(spec.max_missing ? data::Missing::drop : data::Missing::keep);
  FeedPlan plan{dataset_of(spec, true)};
  plan.dataset.missing = missing;
  plan.dataset.patches =
      patches_of(spec, spec, syntax::chosen<data::Shuffling>(spec.shuffle).value());
  if (spec.max_missing && missing == data::Missing::keep)
    throw input_error("[[max_missing]] contradicts [[missing=keep]]");
  plan.options.use = trainer::DataUse::epochs;
  return plan;
}

// Only the open feed knows whether a row is a patch, which some fields need.
trainer::StreamOptions stream_options(const StreamSpec& spec, const trainer::Feed& feed) {
  const data::Manifest& manifest = feed.catalog()->manifest();
  check_patch_memory(spec, manifest);
  if (spec.max_missing && !manifest.cube)
    throw input_error("[[max_missing]] needs [[window]] or [[variables]]");
  if (spec.drop_last && feed.dataset().missing == data::Missing::drop && !manifest.cube)
    throw input_error(
        "[[drop_last]] cannot make batches even, since [[missing=drop]] shortens them");
  return {.shuffle = syntax::chosen<data::Shuffling>(spec.shuffle).value(),
          .seed = static_cast<uint64_t>(spec.seed.value()),
          .rank = spec.rank.value(),
          .world_size = spec.world_size.value(),
          .drop_last = spec.drop_last,
          .window = spec.shuffle_window.value_or(0),
          .max_missing = spec.max_missing,
          .threads = threads_of(spec)};
}

// The public place and the trainer's have the same members.
template <class To, class From>
To place_as(const From& own) {
  return {own.epoch,     own.batch,      own.has_format_1_cuts,
          own.rank,      own.world_size, own.first_epoch,
          own.end_epoch, own.steps,      own.earlier_ranks};
}

// A table's one target is a vector, as that of an array is.
Counts shape_of(const data::Tensor& tensor, const data::TensorType& type,
                const data::Manifest& manifest) {
  if (tensor.layout != data::Layout::dense) return {tensor.rows, tensor.columns};
  const bool is_vector = manifest.is_table() && type.name != data::features_name &&
                         type.name != data::codes_name && type.columns() == 1;
  Counts shape{tensor.rows};
  if (!is_vector) shape.insert(shape.end(), type.row_shape.begin(), type.row_shape.end());
  return shape;
}

class FeedStream final : public Stream {
 public:
  FeedStream(const Session& session, const StreamSpec& spec)
      : spelling_(session.options().spelling),
        open_(session, spec, plan_stream(spec)),
        stream_(open_.feed(), stream_options(spec, open_.feed())) {
    open_.reporter().clear_status();
    try {
      if (spec.pin_memory) pool_.emplace();
    } catch (const Error& error) {
      open_.reporter().warn(fmt::format("the batches are not pinned: {}", error.what()));
    }
  }

  std::vector<Array> next(int64_t end_epoch) override {
    return with_public_errors(spelling_, [&] {
      const std::optional<data::Block> block = stream_.next(end_epoch);
      open_.reporter().clear_status();
      has_moved_ = has_moved_ || block;
      if (block) return arrays_of(*block);
      if (!std::exchange(has_ended_once_, true)) warn_at_first_end();
      return std::vector<Array>();
    });
  }

  int64_t epoch() override { return stream_.epoch(); }
  Place place() override { return place_as<Place>(stream_.place()); }

  void seek(Place place) override {
    has_moved_ = has_moved_ || place.world_size > 0 || place.batch > 0;
    with_public_errors(spelling_, [&] { stream_.seek(place_as<trainer::Stream::Place>(place)); });
    open_.reporter().clear_status();
  }

  std::string digest() override {
    std::string digest = with_public_errors(spelling_, [&] { return open_.feed().digest(); });
    open_.reporter().clear_status();
    return digest;
  }

  Description describe() override {
    const data::Manifest& manifest = open_.feed().catalog()->manifest();
    Description about{.rows = manifest.given_rows(),
                      .batches = stream_.batches(),
                      .shuffle_window = stream_.maker().window(),
                      .features = manifest.feature_names,
                      .outputs = manifest.target_names,
                      .sampled_digest = data::sampled_data_digest(manifest),
                      .is_sampled = data::has_sampled_files(manifest),
                      .batch_digest = digest_of(stream_.maker().cuts()),
                      .has_patches = manifest.cube.has_value()};
    for (const data::Input& input : manifest.inputs) {
      if (input.is_coded()) about.levels.emplace_back(input.name, input.levels);
    }
    return about;
  }

 private:
  void warn_at_first_end() {
    open_.warn_of_absent_chunks();
    if (has_moved_) return;
    open_.reporter().warn(
        "the loop got no batch: the rows are too few for [[world_size]] or [[drop_last]], or all "
        "have missing values");
  }

  // Nothing else uses a streamed batch's memory, so the caller may write to it.
  template <class Item>
  std::shared_ptr<Item> hand_over(const Bytes& bytes) {
    const auto owner =
        std::make_shared<Bytes>(pool_ && bytes.size() > 0 ? pool_->copy_of(bytes) : bytes);
    return {owner, reinterpret_cast<Item*>(const_cast<std::byte*>(owner->data()))};
  }

  std::vector<Array> arrays_of(const data::Block& block) {
    const data::Manifest& manifest = open_.feed().catalog()->manifest();
    std::vector<Array> arrays;
    for (size_t t = 0; t < block.tensors.size(); ++t) {
      const data::Tensor& tensor = block.tensors[t];
      const data::TensorType& type = stream_.schema().at(t);
      arrays.push_back({type.name, std::string(name_of(tensor.dtype)),
                        shape_of(tensor, type, manifest), hand_over<std::byte>(tensor.values),
                        hand_over<int32_t>(tensor.indices), hand_over<int64_t>(tensor.offsets),
                        tensor.layout != data::Layout::dense, type.time_type});
    }
    return arrays;
  }

  Spelling spelling_;
  OpenFeed open_;
  trainer::Stream stream_;
  std::optional<trainer::PinnedPool> pool_;
  bool has_moved_ = false;  // By a batch, or to a saved place.
  bool has_ended_once_ = false;
};

}  // namespace

std::unique_ptr<Stream> Session::stream(const StreamSpec& spec) const {
  return with_public_errors(options_.spelling,
                            [&] { return std::make_unique<FeedStream>(*this, completed(spec)); });
}

}  // namespace glmfeed::api
