// An HDF5 driver that reads through File, so that HDF5 sees remote files and opens none itself.
#pragma once

#include <cstdint>
#include <exception>

#include "producer/storage/file.hpp"

namespace glmfeed::producer {

// The driver must outlive the HDF5 file. Calls into HDF5 must not be concurrent.
class Hdf5Driver {
 public:
  explicit Hdf5Driver(File file);
  Hdf5Driver(const Hdf5Driver&) = delete;
  Hdf5Driver& operator=(const Hdf5Driver&) = delete;
  ~Hdf5Driver();

  [[nodiscard]] const File& file() const { return file_; }
  // Makes a file access property list open this file, whatever name is given to H5Fopen.
  void attach_to(int64_t properties);
  // Rethrows the exception of a failed read, which could not pass through HDF5's C code.
  void check() const;

 private:
  struct Callbacks;

  File file_;
  int64_t id_;
  std::exception_ptr failure_;
};

}  // namespace glmfeed::producer
