#include "producer/formats/spikes/hdf5_file.hpp"

#include <hdf5.h>
#if H5_VERSION_GE(1, 13, 2)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <exception>
#include <mutex>
#include <new>

#include "base/error.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {

// HDF5 reads through a driver of our own, so that it sees remote files and opens none itself.
struct DriverInput {
  // Rethrows the exception of a failed read, which could not pass through HDF5's C code.
  void check() const {
    if (failure) std::rethrow_exception(failure);
  }

  File file;
  std::exception_ptr failure = nullptr;
};

namespace {

// No codec compresses spike times further. A larger claimed size is damage, and is not allocated.
constexpr int64_t max_values_per_byte = 1000;

// The innermost cause of the last failure.
std::string last_fault() {
  std::string text = "unknown cause";
  const auto take = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take, &text);
  return printable(text, 120);
}

herr_t collect_link_name(hid_t /*group*/, const char* name, const H5L_info_t* /*info*/, void* out) {
  static_cast<std::vector<std::string>*>(out)->emplace_back(name);
  return 0;
}

// Not every build of the library is thread-safe.
std::mutex& library_mutex() {
  static std::mutex mutex;
  return mutex;
}

// With these, H5Fopen opens `input`, whatever name it is given.
struct DriverSettings {
  DriverInput* input;
};

struct DriverFile : H5FD_t {
  DriverInput* input;
  haddr_t end_of_space;
};

herr_t read_for_hdf5(H5FD_t* opened, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address,
                     size_t size, void* out) {
  constexpr size_t step = 16 * mebibyte;
  DriverInput& input = *static_cast<DriverFile*>(opened)->input;
  try {
    for (size_t done = 0; done < size;) {
      char* const to = static_cast<char*>(out) + done;
      const Bytes piece = input.file.read(address + done, std::min(step, size - done));
      if (piece.size() == 0) {
        std::memset(to, 0, size - done);  // As the library's own drivers do beyond the end.
        break;
      }
      std::memcpy(to, piece.data(), piece.size());
      done += piece.size();
    }
    return 0;
  } catch (...) {
    input.failure = std::current_exception();
    return -1;
  }
}

H5FD_class_t driver_callbacks() {
  H5FD_class_t calls{};
#if H5_VERSION_GE(1, 13, 2)
  calls.version = H5FD_CLASS_VERSION;
  calls.value = H5_VFD_RESERVED;
#endif
  calls.name = "glmfeed";
  calls.maxaddr = INT64_MAX;
  calls.fc_degree = H5F_CLOSE_WEAK;
  calls.fapl_size = sizeof(DriverSettings);
  calls.open = [](const char*, unsigned, hid_t properties, haddr_t) -> H5FD_t* {
    const auto* settings = static_cast<const DriverSettings*>(H5Pget_driver_info(properties));
    return settings == nullptr ? nullptr : new (std::nothrow) DriverFile{{}, settings->input, 0};
  };
  calls.close = [](H5FD_t* opened) {
    delete static_cast<DriverFile*>(opened);
    return 0;
  };
  calls.get_eoa = [](const H5FD_t* opened, H5FD_mem_t) {
    return static_cast<const DriverFile*>(opened)->end_of_space;
  };
  calls.set_eoa = [](H5FD_t* opened, H5FD_mem_t, haddr_t end) {
    static_cast<DriverFile*>(opened)->end_of_space = end;
    return 0;
  };
  calls.get_eof = [](const H5FD_t* opened, H5FD_mem_t) -> haddr_t {
    return static_cast<const DriverFile*>(opened)->input->file.size();
  };
  calls.read = read_for_hdf5;
  calls.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
  return calls;
}

}  // namespace

class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(Hdf5Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Hdf5Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }  // NOLINT(*-explicit-*)

 private:
  hid_t id_;
};

struct Hdf5File::State {
  explicit State(File source) : input{std::move(source)} {}

  std::scoped_lock<std::mutex> lock{library_mutex()};
  DriverInput input;
  Hdf5Handle driver;
  Hdf5Handle file;
  Hdf5Handle access;  // Follows no link to another file.
};

class Hdf5File::Column {
 public:
  Column(const State& state, const std::string& path, hsize_t item_size = 1)
      : input_(state.input),
        where_(fmt::format("{}: {}", input_.file.name(), path)),
        set_(H5Dopen2(state.file, path.c_str(), state.access)) {
    input_.check();
    if (set_ < 0) throw input_error("{}: cannot be opened: {}", where_, last_fault());
    const Hdf5Handle storage(H5Dget_create_plist(set_));
    if (H5Pget_layout(storage) == H5D_VIRTUAL || H5Pget_external_count(storage) != 0) {
      throw input_error("{}: the values are kept in other files", where_);
    }
    const Hdf5Handle space(H5Dget_space(set_));
    size_ = H5Sget_simple_extent_npoints(space);
    std::array<hsize_t, H5S_MAX_RANK> shape{};
    const int axes = H5Sget_simple_extent_dims(space, shape.data(), nullptr);
    const bool is_list = item_size == 1
                             ? axes <= 1 || (axes == 2 && shape[1] == 1)
                             : size_ == 0 || (axes > 0 && shape.at(axes - 1) == item_size);
    if (axes < 0 || !is_list || size_ < 0 || size_ / max_values_per_byte > input_.file.size()) {
      throw input_error("{}: this is no list of values that the file can hold", where_);
    }
    type_ = Hdf5Handle(H5Dget_type(set_));
  }

  [[nodiscard]] hid_t type() const { return type_; }

  template <class T>
  [[nodiscard]] std::vector<T> read(hid_t as, size_t width = 1) const {
    std::vector<T> values(size_ * width);
    auto* const out = static_cast<void*>(values.data());
    if (size_ > 0 && H5Dread(set_, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, out) < 0) {
      input_.check();
      throw input_error("{}: cannot be read: {}", where_, last_fault());
    }
    return values;
  }

 private:
  const DriverInput& input_;
  std::string where_;
  Hdf5Handle set_;
  Hdf5Handle type_;
  int64_t size_ = 0;
};

Hdf5File::Hdf5File(const Root& root, const std::string& name)
    : state_(std::make_unique<State>(File(root, name))) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Hdf5Handle opening(H5Pcreate(H5P_FILE_ACCESS));
  const H5FD_class_t calls = driver_callbacks();
  const DriverSettings settings{&state_->input};
  state_->driver = Hdf5Handle(H5FDregister(&calls));
  // The driver takes no file lock, so a notebook may have the file open.
  if (state_->driver < 0 || H5Pset_driver(opening, state_->driver, &settings) < 0) {
    throw run_error("{}: the HDF5 library takes no driver", name);
  }
  state_->file = Hdf5Handle(H5Fopen(name.c_str(), H5F_ACC_RDONLY, opening));
  state_->input.check();
  if (state_->file < 0) throw input_error("{}: cannot be read as HDF5: {}", name, last_fault());
  state_->access = Hdf5Handle(H5Pcreate(H5P_DATASET_ACCESS));
  H5Pset_elink_cb(
      state_->access,
      [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void*) {
        return -1;
      },
      nullptr);
}

Hdf5File::~Hdf5File() = default;

bool Hdf5File::has(const std::string& path) const {
  const bool is_there = H5Lexists(state_->file, path.c_str(), state_->access) > 0;
  state_->input.check();
  return is_there;
}

std::vector<std::string> Hdf5File::members(const std::string& group) const {
  std::vector<std::string> names;
  H5Literate_by_name(state_->file, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr,
                     collect_link_name, &names, state_->access);
  state_->input.check();
  return names;
}

std::vector<std::string> Hdf5File::descendants(const std::string& group) const {
  std::vector<std::string> paths;
  if (!has(group)) return paths;
  const herr_t status = H5Lvisit_by_name(state_->file, group.c_str(), H5_INDEX_NAME, H5_ITER_INC,
                                         collect_link_name, &paths, state_->access);
  state_->input.check();
  if (status < 0) {
    throw input_error("{}: {} cannot be listed: {}", state_->input.file.name(), group,
                      last_fault());
  }
  return paths;
}

bool Hdf5File::is_float32(const std::string& path) const {
  const Column column(*state_, path);
  return H5Tget_class(column.type()) == H5T_FLOAT && H5Tget_size(column.type()) <= sizeof(float);
}

std::vector<int64_t> Hdf5File::shape_of_numbers(const std::string& path) const {
  const Hdf5Handle set(H5Dopen2(state_->file, path.c_str(), state_->access));
  state_->input.check();
  const H5T_class_t kind = H5Tget_class(Hdf5Handle(H5Dget_type(set)));
  if (kind != H5T_FLOAT && kind != H5T_INTEGER && kind != H5T_ENUM) return {};
  std::array<hsize_t, H5S_MAX_RANK> shape{};
  const int axes = H5Sget_simple_extent_dims(Hdf5Handle(H5Dget_space(set)), shape.data(), nullptr);
  return {shape.begin(), shape.begin() + std::max(axes, 0)};
}

std::optional<double> Hdf5File::attribute(const std::string& path, const char* name) const {
  const Hdf5Handle set(H5Dopen2(state_->file, path.c_str(), state_->access));
  const Hdf5Handle found(H5Aopen(set, name, H5P_DEFAULT));
  double value = 0;
  const bool is_read = H5Sget_simple_extent_npoints(Hdf5Handle(H5Aget_space(found))) == 1 &&
                       H5Aread(found, H5T_NATIVE_DOUBLE, &value) >= 0;
  state_->input.check();
  return is_read ? std::optional(value) : std::nullopt;
}

std::vector<double> Hdf5File::reals(const std::string& path, size_t item_size) const {
  return Column(*state_, path, item_size).read<double>(H5T_NATIVE_DOUBLE);
}

std::vector<int64_t> Hdf5File::integers(const std::string& path) const {
  return Column(*state_, path).read<int64_t>(H5T_NATIVE_INT64);
}

std::vector<std::string> Hdf5File::texts(const std::string& path) const {
  const Column column(*state_, path);
  std::vector<std::string> texts;
  if (H5Tget_class(column.type()) != H5T_STRING) return texts;
  if (H5Tis_variable_str(column.type()) > 0) {
    for (char* text : column.read<char*>(column.type())) {
      texts.emplace_back(text == nullptr ? "" : text);
      H5free_memory(text);
    }
    return texts;
  }
  const size_t width = H5Tget_size(column.type());
  const std::vector<char> all = column.read<char>(column.type(), width);
  for (size_t at = 0; at < all.size(); at += width) {
    texts.emplace_back(&all[at], ::strnlen(&all[at], width));
  }
  return texts;
}

}  // namespace glmfeed::producer
