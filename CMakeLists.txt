cmake_minimum_required(VERSION 3.22)
include(cmake/Missing.cmake)
project(glmfeed VERSION 0.1.0 LANGUAGES CXX)

option(GLMFEED_TESTS "Build the unit tests" ON)
option(GLMFEED_CUDA "Build the CUDA module if nvcc is found" ON)
option(GLMFEED_PYTHON "Build the Python package, which needs nanobind" OFF)
option(GLMFEED_LIBRARY "Build the C++ library, and install it with its CMake package" ON)
option(GLMFEED_WERROR "Treat warnings as errors" OFF)
set(GLMFEED_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one, which is several times faster")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(-Wall -Wextra -Werror=switch -Wno-missing-field-initializers -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # It misfires inside std::string.
endif()
if(GLMFEED_WERROR)
  add_compile_options(-Werror)
endif()
if(GLMFEED_SANITIZE)
  add_compile_options(-fsanitize=${GLMFEED_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  # ASan catches what the first three would. All five guard each access, and so double the build.
  add_compile_options(-fno-sanitize=null,object-size,vptr,pointer-overflow,alignment)
  # Instrumentation makes this warning misfire.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${GLMFEED_SANITIZE})
endif()

add_compile_definitions(GLMFEED_VERSION="${PROJECT_VERSION}")

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

glmfeed_layer(base base PRIVATE FastFloat::fast_float PkgConfig::packing PkgConfig::unicode
  msgpack_headers ${CMAKE_DL_LIBS})
target_link_libraries(glmfeed_base PUBLIC fmt::fmt Threads::Threads)
glmfeed_layer(data data USES base)
glmfeed_layer(design design USES data PRIVATE Eigen3::Eigen)
glmfeed_layer(wire wire USES data PRIVATE messaging PkgConfig::crypto)
glmfeed_layer(producer producer USES wire design PRIVATE FastFloat::fast_float PkgConfig::hdf5 PkgConfig::chunks
  PkgConfig::crypto PkgConfig::packing PkgConfig::storage PkgConfig::xz BZip2::BZip2 nlohmann_json::nlohmann_json)
glmfeed_layer(feed trainer/feed USES wire design)
glmfeed_layer(family trainer/family USES design)
glmfeed_layer(query trainer/query USES family wire PRIVATE Eigen3::Eigen)
glmfeed_layer(model trainer/model USES query PRIVATE Eigen3::Eigen PkgConfig::zip nlohmann_json::nlohmann_json)
glmfeed_layer(reference trainer/backend/reference USES query)
glmfeed_layer(cpu trainer/backend/cpu USES query PRIVATE Eigen3::Eigen PkgConfig::hwy)
glmfeed_layer(device trainer/backend/device USES reference cpu PRIVATE ${CMAKE_DL_LIBS})
glmfeed_layer(solve trainer/solve USES model PRIVATE Eigen3::Eigen PkgConfig::hwy)
glmfeed_layer(execute trainer/execute USES feed solve)
glmfeed_layer(infer trainer/infer USES execute PRIVATE Eigen3::Eigen)
glmfeed_layer(fit trainer/fit USES infer)
glmfeed_layer(tune trainer/tune USES fit)
glmfeed_layer(predict trainer/predict USES execute)
glmfeed_layer(profile trainer/profile USES execute)
glmfeed_layer(report report USES fit predict profile PRIVATE nlohmann_json::nlohmann_json)
glmfeed_layer(api api USES producer tune report device PRIVATE http_server)
glmfeed_layer(cli cli USES api PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

if(GLMFEED_SANITIZE MATCHES undefined)  # These cast received bytes to numbers.
  foreach(layer data wire)
    target_compile_options(glmfeed_${layer} PRIVATE -fsanitize=alignment,pointer-overflow
      -fno-sanitize-recover=all)
  endforeach()
endif()
if(GLMFEED_SANITIZE)  # These have no loops over rows, so optimizing them would only slow the build.
  foreach(layer model device fit profile report api cli)
    target_compile_options(glmfeed_${layer} PRIVATE -O0)
  endforeach()
elseif(CMAKE_BUILD_TYPE STREQUAL Release)
  # The layers that do little for each row are optimized less, which shortens the build.
  foreach(layer device report api cli)
    target_compile_options(glmfeed_${layer} PRIVATE -Os)
  endforeach()
  foreach(layer reference execute model fit tune infer)
    target_compile_options(glmfeed_${layer} PRIVATE -O2)
  endforeach()
endif()

set(demo_table "${PROJECT_SOURCE_DIR}/data/randhie.csv")
set_source_files_properties(cli/demo.cpp PROPERTIES
  COMPILE_DEFINITIONS GLMFEED_DEMO_TABLE="${demo_table}" OBJECT_DEPENDS "${demo_table}")
# Highway includes these files itself.
set_source_files_properties(trainer/backend/cpu/kernels.cpp trainer/solve/rough_axpy.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(GLMFEED_SANITIZE MATCHES fuzzer)  # No target runs it, and clang takes very long to instrument it.
  set_source_files_properties(trainer/backend/cpu/kernels.cpp PROPERTIES
    COMPILE_OPTIONS -fno-sanitize=all)
elseif(GLMFEED_SANITIZE)  # Only this machine's widest vectors, which read furthest into any padding.
  set_source_files_properties(trainer/backend/cpu/kernels.cpp PROPERTIES
    COMPILE_OPTIONS -march=native COMPILE_DEFINITIONS HWY_COMPILE_ONLY_STATIC)
endif()
# Only then may an unused logarithm be left out.
set_source_files_properties(trainer/backend/cpu/hogwild.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)
if(SKBUILD)  # In a wheel, the modules lie beside the program.
  set(module_folder glmfeed/bin)
else()
  set(module_folder "${CMAKE_INSTALL_LIBDIR}/glmfeed")
endif()
file(RELATIVE_PATH module_from_program "${CMAKE_INSTALL_FULL_BINDIR}"
  "${CMAKE_INSTALL_FULL_LIBDIR}/glmfeed")
set_source_files_properties(base/module.cpp PROPERTIES
  COMPILE_DEFINITIONS GLMFEED_MODULE_FOLDER="${module_from_program}")
file(RELATIVE_PATH program_from_library "${CMAKE_INSTALL_FULL_LIBDIR}"
  "${CMAKE_INSTALL_FULL_BINDIR}/glmfeed")
set_source_files_properties(api/local_producers.cpp PROPERTIES
  COMPILE_DEFINITIONS GLMFEED_PROGRAM="${program_from_library}")

add_executable(glmfeed cli/main.cpp)
target_link_libraries(glmfeed PRIVATE glmfeed_cli)
# For a binary whose search path it would rewrite on installing, CMake adds an empty entry to that
# path, and the loader then takes libraries from the current folder. So each has its final path.
set(final_search_path BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(glmfeed PROPERTIES ${final_search_path})

include(cmake/Cuda.cmake)
include(cmake/Parquet.cmake)
if(GLMFEED_PYTHON)
  include(cmake/Python.cmake)
endif()

if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(GLMFEED_TESTS)
  enable_testing()
  add_subdirectory(tests)
  foreach(bench dense_pass gpu_rates many_producers spike_pass)
    add_executable(${bench} bench/${bench}.cpp)
    target_link_libraries(${bench} PRIVATE glmfeed_api)
  endforeach()
endif()
