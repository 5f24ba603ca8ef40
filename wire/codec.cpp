#include "wire/codec.hpp"

#include <algorithm>
#include <cmath>

#include "base/serializer.hpp"
#include "wire/framing.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed {
namespace {

// The "type" of a message and the "task" of a lease, in the order of each variant.
constexpr std::array<std::string_view, 5> task_names{"describe", "index", "batch", "sums",
                                                     "digest"};
constexpr std::array<std::string_view, 5> order_names{"job", "leases", "end", "parcel", "sealing"};
constexpr std::array<std::string_view, 6> answer_names{"manifest", "index",  "batch",
                                                       "sums",     "digest", "failure"};

// Makes the alternative of `variant` that is named `name`, and loads its fields from `map`.
template <size_t index = 0, class Variant, size_t count>
void load_alternative(Fields& map, Variant& variant,
                      const std::array<std::string_view, count>& names, std::string_view name) {
  if constexpr (index == count) {
    throw run_error("the type \"{:.40}\" is unknown here", name);
  } else if (names[index] == name) {
    map.include(variant.template emplace<index>());
  } else {
    load_alternative<index + 1>(map, variant, names, name);
  }
}

}  // namespace

// On the wire, each key is its member's name unless it is spelled out. A message must have the keys
// that it NEEDS, and MAY leave out the others.
#define GLMFEED_FIELDS(Type, ...)                                    \
  void list_fields([[maybe_unused]] Fields& field,                   \
                   [[maybe_unused]] std::type_identity_t<Type>& v) { \
    __VA_ARGS__;                                                     \
  }
#define NEEDS(member) field(#member, v.member)
#define MAY(member) field.optional(#member, v.member)

GLMFEED_FIELDS(data::TensorType, NEEDS(name), NEEDS(dtype), MAY(layout), NEEDS(row_shape),
               MAY(time_type))
GLMFEED_FIELDS(data::Origin, NEEDS(row), NEEDS(position))
GLMFEED_FIELDS(data::Gap, NEEDS(row), NEEDS(rows))
GLMFEED_FIELDS(data::Basis, MAY(name), NEEDS(lags), NEEDS(functions), NEEDS(values))
GLMFEED_FIELDS(data::Covariate, NEEDS(name), MAY(basis))
GLMFEED_FIELDS(data::Stretch, NEEDS(start_ns), NEEDS(rows))
GLMFEED_FIELDS(data::SpikeOptions, NEEDS(bin_ns), NEEDS(basis), MAY(intervals), MAY(units),
               MAY(quality), MAY(sample_rate), MAY(covariates), MAY(resampling),
               MAY(covariate_bases), MAY(lead_bins), MAY(has_lag_zero))
GLMFEED_FIELDS(data::Input, NEEDS(name), MAY(role), MAY(kind), MAY(levels), MAY(decimal_comma),
               MAY(order), MAY(fill), MAY(marks_missing), MAY(pools_others), MAY(is_covariate),
               MAY(is_absorbed))
GLMFEED_FIELDS(data::LeftOutRows, NEEDS(bits), NEEDS(separated), NEEDS(singletons))
GLMFEED_FIELDS(data::TextColumn, NEEDS(name), NEEDS(cells), MAY(type), MAY(is_utc))
GLMFEED_FIELDS(data::CurveSpec, MAY(recurrence), MAY(knots), MAY(functions), MAY(means),
               MAY(is_cyclic))
GLMFEED_FIELDS(data::FormulaSpec, NEEDS(text), MAY(imputes), MAY(allows_intercept), MAY(dot),
               MAY(curves), MAY(cells), MAY(row_values), MAY(clusters), MAY(unseen), MAY(unfitted))
GLMFEED_FIELDS(data::CsvOptions, MAY(delimiter), MAY(decimal), MAY(skip_rows), MAY(skip_footer),
               MAY(quotes), MAY(has_units_row))
GLMFEED_FIELDS(data::CsvDialect, NEEDS(delimiter), MAY(header_begin), MAY(header_line),
               MAY(has_row_names))
GLMFEED_FIELDS(data::Window, NEEDS(dimension), NEEDS(size), NEEDS(stride), MAY(length))
GLMFEED_FIELDS(data::PatchOptions, MAY(variables), MAY(windows), MAY(is_implied))
GLMFEED_FIELDS(data::CubeVariable, NEEDS(name), NEEDS(dtype), MAY(time_type), MAY(is_coordinate),
               NEEDS(shape), NEEDS(windows), MAY(chunk_shape), NEEDS(piece_shape))
GLMFEED_FIELDS(data::Cube, NEEDS(windows), NEEDS(variables), MAY(has_single_steps))
GLMFEED_FIELDS(data::Dataset, NEEDS(paths), MAY(format), MAY(labels), MAY(targets), MAY(features),
               MAY(missing), MAY(batch_rows), MAY(batch_bytes), MAY(spikes), MAY(for_model),
               MAY(known_inputs), MAY(excluded), MAY(categorical), MAY(keep_all_levels),
               MAY(weight), MAY(offset), MAY(exposure), MAY(csv), MAY(group), MAY(as_arrays),
               MAY(na_values), MAY(are_files_live), MAY(for_inspection), MAY(formula), MAY(cluster),
               MAY(second_cluster), MAY(kept), MAY(left_out), MAY(patches))
GLMFEED_FIELDS(data::FileEntry, NEEDS(path), MAY(bytes), MAY(rows), MAY(text_begin),
               MAY(first_line), MAY(chunk_rows), MAY(packed), MAY(unpacked_bytes),
               MAY(footer_bytes), MAY(tensor), MAY(digest), MAY(is_sampled), MAY(content),
               MAY(stamp), MAY(dialect))
GLMFEED_FIELDS(data::TextSpan, NEEDS(file), NEEDS(begin), NEEDS(end), NEEDS(line), NEEDS(skip),
               NEEDS(rows))
GLMFEED_FIELDS(data::Manifest, NEEDS(format), NEEDS(schema), MAY(feature_names), MAY(target_names),
               NEEDS(files), MAY(label_files), MAY(text), MAY(batch_rows), MAY(spans),
               MAY(sparse_values), MAY(other_files), MAY(warnings), MAY(bin_ns), MAY(basis),
               MAY(covariates), MAY(stretches), MAY(checksum), MAY(inputs), MAY(keep_all_levels),
               MAY(notes), MAY(hashes_batches), MAY(formula), MAY(derived_inputs), MAY(cube))
GLMFEED_FIELDS(wire::Describe, )
GLMFEED_FIELDS(wire::TextChunk, NEEDS(file), NEEDS(begin), NEEDS(end), MAY(exact))
GLMFEED_FIELDS(data::Slice, NEEDS(batch), NEEDS(first_row), NEEDS(rows))
GLMFEED_FIELDS(wire::TextSegment, NEEDS(bytes), NEEDS(lines), NEEDS(rows), MAY(sparse_values))
GLMFEED_FIELDS(wire::LevelTally, NEEDS(levels), MAY(numbers), MAY(words), MAY(order))
GLMFEED_FIELDS(wire::TextIndex, NEEDS(segments), MAY(sparse_columns), MAY(begin), MAY(fault),
               MAY(tallies), MAY(empty_rows), MAY(warnings))
GLMFEED_FIELDS(data::Batch, NEEDS(slice), MAY(dropped), NEEDS(schema), MAY(origins),
               MAY(absent_chunks), MAY(decoded_chunks), MAY(weightless), MAY(gaps),
               MAY(missing_columns), MAY(digest), MAY(kept))
GLMFEED_FIELDS(data::Share, NEEDS(seed), NEEDS(part), NEEDS(parts), MAY(grain))
GLMFEED_FIELDS(wire::SumTask, NEEDS(slice), MAY(share), NEEDS(query),
               field("weights", v.coefficients), NEEDS(columns), NEEDS(length), MAY(folds))
GLMFEED_FIELDS(data::FoldSize, NEEDS(rows), NEEDS(weight))
GLMFEED_FIELDS(wire::Totals, NEEDS(rows), NEEDS(weight), NEEDS(losses),
               field("reaches", v.max_predictor_changes), MAY(saved_bytes), MAY(row_bytes),
               MAY(weightless), MAY(absent_chunks), MAY(decoded_chunks), MAY(was_cached),
               MAY(is_cached), MAY(folds), MAY(missing_columns), MAY(digest), MAY(has_proportions),
               MAY(is_rounded))
GLMFEED_FIELDS(wire::FilePart, NEEDS(file), NEEDS(part))
GLMFEED_FIELDS(wire::PartDigest, NEEDS(digest), MAY(stamp))
GLMFEED_FIELDS(wire::Broadcast, NEEDS(id), MAY(keep))
GLMFEED_FIELDS(wire::Failure, NEEDS(fault), NEEDS(message))
GLMFEED_FIELDS(wire::Hello, NEEDS(name), MAY(workers), MAY(held), MAY(attachment), MAY(computes),
               MAY(leaves), MAY(seals))
GLMFEED_FIELDS(wire::Sealing, NEEDS(port), NEEDS(id), NEEDS(secret))
GLMFEED_FIELDS(wire::SlotPlace, NEEDS(offset), NEEDS(bytes))
GLMFEED_FIELDS(wire::MemoryOffer, NEEDS(socket), NEEDS(secret), MAY(required))
GLMFEED_FIELDS(wire::Job, NEEDS(run), NEEDS(dataset), MAY(manifest), NEEDS(prefetch),
               MAY(compression), MAY(checksum), MAY(memory), MAY(cache_bytes), MAY(takes_bundles),
               MAY(patience))
GLMFEED_FIELDS(wire::Leases, NEEDS(leases))
GLMFEED_FIELDS(wire::End, MAY(refusal))
GLMFEED_FIELDS(wire::AnswerTag, NEEDS(run), NEEDS(lease))

#undef MAY
#undef NEEDS
#undef GLMFEED_FIELDS

void list_fields(Fields& field, wire::Lease& lease) {
  field("id", lease.id);
  field.optional("slot", lease.slot);
  std::string_view name = task_names.at(lease.task.index());
  field("task", name);
  if (field.is_loading()) return load_alternative(field, lease.task, task_names, name);
  std::visit([&](auto& task) { field.include(task); }, lease.task);
}

namespace wire {
namespace {

// `body` is a message, or a function that lists its fields.
Bytes encode_header(std::string_view type, const auto& body) {
  return Bytes::copy_of(Fields::save([&](Fields& field) {
    field("version", protocol_version);
    field("type", type);
    field.include(body);
  }));
}

template <class Message>
Message decode_header(const Bytes& frame, const auto& load) {
  Message message;
  Fields::load(frame.text(), "the header", [&](Fields& map) {
    const auto version = map.get<int64_t>("version");
    if (version != protocol_version) {
      throw run_error("protocol version {} is not spoken here, only {}", version, protocol_version);
    }
    load(map, message);
  });
  return message;
}

std::string_view message_type(Fields& map) { return map.get<std::string_view>("type"); }

// Throws unless each count is small enough that its sum over a run cannot overflow.
void check_counts(std::initializer_list<int64_t> counts) {
  for (const int64_t count : counts) {
    if (count < 0 || count > int64_t{1} << 38U) throw run_error("a count is out of range");
  }
}

void read_blocks(data::Batch& batch, Fields& map, Frames frames, const Bytes& slot,
                 int64_t most_bytes) {
  std::vector<int64_t> sizes;
  Compression compression = Compression::none;
  map.optional("sizes", sizes);
  map.optional("compression", compression);
  map.optional("shared", batch.is_shared);
  if (batch.is_shared) {
    frames = frames_in_slot(slot, sizes);
  } else if (compression != Compression::none) {
    expand_frames(frames, compression, sizes, most_bytes);
  }
  batch.blocks = blocks_from_frames(batch.schema, map.get<std::vector<int64_t>>("blocks"), frames,
                                    batch.is_shared);
  check_counts({batch.absent_chunks, batch.decoded_chunks});
  if (batch.weightless < 0 || batch.dropped < batch.weightless || batch.dropped > max_count ||
      batch.rows() + batch.dropped != batch.slice.rows) {
    throw run_error("a batch has {} rows and dropped {}, but its slice has {}", batch.rows(),
                    batch.dropped, batch.slice.rows);
  }
  int64_t row = -1;
  for (const data::Origin& origin : batch.origins) {
    if (origin.row <= row || origin.position < 0 || origin.position > max_count) {
      throw run_error("a batch's origins are out of order or range");
    }
    row = origin.row;
  }
  int64_t end = 0;
  int64_t left = batch.dropped;
  for (const data::Gap& gap : batch.gaps) {
    if (gap.row < end || gap.rows < 1 || gap.rows > left || gap.row > batch.slice.rows - gap.rows) {
      throw run_error("a batch's gaps are out of order or range");
    }
    end = gap.row + gap.rows;
    left -= gap.rows;
  }
}

}  // namespace

Bytes encode(const Hello& hello) { return encode_header("hello", hello); }

Bytes encode(const Order& order) {
  const std::string_view type = order_names.at(order.index());
  return std::visit([&](const auto& body) { return encode_header(type, body); }, order);
}

Frames encode(const Answer& answer, Compression compression, std::span<std::byte> slot) {
  const auto* batch = std::get_if<data::Batch>(&answer.result);
  std::vector<int64_t> block_rows;
  std::vector<int64_t> sizes;
  Frames frames;
  if (batch != nullptr) {
    for (const data::Block& block : batch->blocks) block_rows.push_back(block.rows);
    append_frames(batch->blocks, frames);
  }
  for (const Bytes& frame : frames) sizes.push_back(frame.size());
  const bool is_shared = !slot.empty() && write_to_slot(frames, slot);
  if (is_shared) frames.clear();
  for (Bytes& frame : frames) frame = compress(compression, frame);
  if (const auto* totals = std::get_if<Totals>(&answer.result)) frames = totals->frames;
  frames.emplace(frames.begin());
  frames[0] = encode_header(answer_names.at(answer.result.index()), [&](Fields& field) {
    field("run", answer.run);
    field("lease", answer.lease);
    field("seconds", answer.seconds);
    field("busy", answer.busy);
    std::visit([&](const auto& result) { field.include(result); }, answer.result);
    if (batch == nullptr) return;
    field("blocks", block_rows);
    if (!is_shared && compression == Compression::none) return;
    field("sizes", sizes);
    is_shared ? field("shared", true) : field("compression", compression);
  });
  return frames;
}

Hello decode_hello(const Bytes& frame) {
  return decode_header<Hello>(frame, [](Fields& map, Hello& hello) {
    const std::string_view type = message_type(map);
    if (type != "hello") throw run_error("the type \"{:.40}\" is unknown here", type);
    map.include(hello);
  });
}

Order decode_order(const Bytes& frame) {
  return decode_header<Order>(frame, [](Fields& map, Order& order) {
    load_alternative(map, order, order_names, message_type(map));
  });
}

std::optional<AnswerTag> decode_answer_tag(const Frames& frames) {
  try {
    return decode_header<AnswerTag>(frames.at(0),
                                    [](Fields& map, AnswerTag& tag) { map.include(tag); });
  } catch (const Error&) {
    return std::nullopt;
  }
}

Answer decode_answer(const Frames& frames, const Unpacking& unpacking) {
  return decode_header<Answer>(frames.at(0), [&](Fields& map, Answer& answer) {
    map("run", answer.run);
    map("lease", answer.lease);
    const Bytes slot = unpacking.slot_of ? unpacking.slot_of(answer.run, answer.lease) : Bytes();
    map.optional("seconds", answer.seconds);
    if (!std::isfinite(answer.seconds) || answer.seconds < 0) answer.seconds = 0;
    map.optional("busy", answer.busy);
    if (!(answer.busy >= 0 && answer.busy <= answer.seconds)) answer.busy.reset();
    load_alternative(map, answer.result, answer_names, message_type(map));
    if (auto* batch = std::get_if<data::Batch>(&answer.result)) {
      read_blocks(*batch, map, {frames.begin() + 1, frames.end()}, slot, unpacking.most_bytes);
    }
    if (auto* totals = std::get_if<Totals>(&answer.result)) {
      totals->frames.assign(frames.begin() + 1, frames.end());
      check_counts({totals->rows, totals->weightless, totals->saved_bytes, totals->row_bytes,
                    totals->absent_chunks, totals->decoded_chunks});
    }
    if (const auto* manifest = std::get_if<data::Manifest>(&answer.result)) manifest->check();
  });
}

void check_answer(const Answer& answer, const Task& task, const Job& job) {
  if (answer.result.index() != task.index()) throw run_error("an answer is of the wrong type");
  if (const auto* batch = std::get_if<data::Batch>(&answer.result)) {
    if (batch->slice != std::get<data::Slice>(task))
      throw run_error("a batch is not the leased one");
    if (!job.manifest || batch->schema != job.manifest->schema) {
      throw run_error("a batch's tensors are not the manifest's");
    }
  }
  if (const auto* totals = std::get_if<Totals>(&answer.result)) {
    const auto& asked = std::get<SumTask>(task);
    const auto is_part = [&](const data::FoldSize& fold) {
      return fold.rows >= 0 && fold.rows <= totals->rows && fold.weight >= 0;
    };
    if (totals->rows + totals->weightless > asked.slice.rows || !(totals->weight >= 0) ||
        std::ssize(totals->losses) != asked.columns ||
        std::ssize(totals->max_predictor_changes) != asked.columns ||
        std::ssize(totals->folds) != asked.folds || !std::ranges::all_of(totals->folds, is_part)) {
      throw run_error("the sums are not those of the leased rows and query");
    }
    check_vector(totals->frames, asked.length);
  }
}

}  // namespace wire
}  // namespace glmfeed
