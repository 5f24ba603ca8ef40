# Finds the libraries that the system provides. Nothing is downloaded.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(FastFloat REQUIRED)
pkg_check_modules(zmq REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(packing REQUIRED IMPORTED_TARGET liblz4 libzstd libxxhash)
pkg_check_modules(chunks REQUIRED IMPORTED_TARGET blosc libisal)
pkg_check_modules(unicode REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)

# The CMake packages of these two header libraries change names between versions, and ask for
# Boost, which is not needed.
find_path(CPPZMQ_INCLUDE_DIR zmq.hpp REQUIRED)
find_path(MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)
add_library(messaging INTERFACE)
target_include_directories(messaging SYSTEM INTERFACE ${CPPZMQ_INCLUDE_DIR} ${MSGPACK_INCLUDE_DIR})
target_compile_definitions(messaging INTERFACE MSGPACK_NO_BOOST)
target_link_libraries(messaging INTERFACE PkgConfig::zmq)
