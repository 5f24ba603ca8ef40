// An HDF5 driver that reads through File, so that HDF5 sees remote files and opens none itself.
#pragma once

#include <hdf5.h>
#if H5_VERSION_GE(1, 13, 2)
#include <H5FDdevelop.h>
#endif

#include <algorithm>
#include <cstring>
#include <exception>
#include <new>

#include "base/error.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {

// The driver must outlive the HDF5 file. Calls into HDF5 must not be concurrent.
class Hdf5Driver {
 public:
  explicit Hdf5Driver(File file) : file_(std::move(file)) {
    const H5FD_class_t calls = callbacks();
    id_ = H5FDregister(&calls);
    if (id_ < 0) throw run_error("{}: the HDF5 library takes no driver", file_.name());
  }
  Hdf5Driver(const Hdf5Driver&) = delete;
  Hdf5Driver& operator=(const Hdf5Driver&) = delete;
  ~Hdf5Driver() { H5FDunregister(id_); }

  [[nodiscard]] const File& file() const { return file_; }
  // Makes a file access property list open this file, whatever name is given to H5Fopen.
  void attach_to(hid_t properties) {
    const Link link{this};
    if (H5Pset_driver(properties, id_, &link) < 0) {
      throw run_error("{}: the HDF5 library takes no driver", file_.name());
    }
  }
  // Rethrows the exception of a failed read, which could not pass through HDF5's C code.
  void check() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Link {
    Hdf5Driver* driver;
  };

  struct Opened : H5FD_t {
    Hdf5Driver* driver;
    haddr_t end_of_space;
  };

  static H5FD_t* open(const char* /*name*/, unsigned /*flags*/, hid_t properties,
                      haddr_t /*most*/) {
    const auto* link = static_cast<const Link*>(H5Pget_driver_info(properties));
    return link == nullptr ? nullptr : new (std::nothrow) Opened{{}, link->driver, 0};
  }

  static herr_t read(H5FD_t* opened, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address,
                     size_t size, void* out) {
    constexpr size_t step = 16 * mebibyte;
    Hdf5Driver& driver = *static_cast<Opened*>(opened)->driver;
    try {
      for (size_t done = 0; done < size;) {
        char* const to = static_cast<char*>(out) + done;
        const Bytes piece = driver.file_.read(address + done, std::min(step, size - done));
        if (piece.size() == 0) {
          std::memset(to, 0, size - done);  // As the library's own drivers do beyond the end.
          break;
        }
        std::memcpy(to, piece.data(), piece.size());
        done += piece.size();
      }
      return 0;
    } catch (...) {
      driver.failure_ = std::current_exception();
      return -1;
    }
  }

  static H5FD_class_t callbacks() {
    H5FD_class_t calls{};
#if H5_VERSION_GE(1, 13, 2)
    calls.version = H5FD_CLASS_VERSION;
    calls.value = H5_VFD_RESERVED;
#endif
    calls.name = "glmfeed";
    calls.maxaddr = INT64_MAX;
    calls.fc_degree = H5F_CLOSE_WEAK;
    calls.fapl_size = sizeof(Link);
    calls.open = open;
    calls.close = [](H5FD_t* opened) {
      delete static_cast<Opened*>(opened);
      return 0;
    };
    calls.get_eoa = [](const H5FD_t* opened, H5FD_mem_t) {
      return static_cast<const Opened*>(opened)->end_of_space;
    };
    calls.set_eoa = [](H5FD_t* opened, H5FD_mem_t, haddr_t end) {
      static_cast<Opened*>(opened)->end_of_space = end;
      return 0;
    };
    calls.get_eof = [](const H5FD_t* opened, H5FD_mem_t) -> haddr_t {
      return static_cast<const Opened*>(opened)->driver->file_.size();
    };
    calls.read = read;
    calls.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
    return calls;
  }

  File file_;
  hid_t id_;
  std::exception_ptr failure_;
};

}  // namespace glmfeed::producer
