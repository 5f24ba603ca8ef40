find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(glmfeed_tests ${sources})
target_include_directories(glmfeed_tests PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(glmfeed_tests PRIVATE glmfeed_api Catch2::Catch2 FastFloat::fast_float)
target_compile_definitions(glmfeed_tests PRIVATE GLMFEED_CATCH_MAJOR=${Catch2_VERSION_MAJOR}
  GLMFEED_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
# The code under test is in the libraries. Optimizing the tests would only slow the build.
target_compile_options(glmfeed_tests PRIVATE -O0)
set_target_properties(glmfeed_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_test(NAME unit COMMAND glmfeed_tests)

add_subdirectory(cuda_stand_in)
target_link_libraries(glmfeed_tests PRIVATE stand_in)
# A sanitizer's dlopen would pass over a RUNPATH, but follows the older RPATH.
target_link_options(glmfeed_tests PRIVATE LINKER:--disable-new-dtags)

# It defines macros that other sources must not see.
set_source_files_properties(support/catch_main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Every build compiles the fuzz targets, but only one with clang's libFuzzer can link them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_include_directories(fuzz_targets PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC glmfeed_api)
if(GLMFEED_SANITIZE MATCHES fuzzer)
  add_executable(glmfeed_fuzz support/data.cpp)
  target_link_libraries(glmfeed_fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
  set_target_properties(glmfeed_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endif()
