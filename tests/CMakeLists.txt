find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(glmfeed_tests ${sources})
target_include_directories(glmfeed_tests PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(glmfeed_tests PRIVATE glmfeed_api Catch2::Catch2 FastFloat::fast_float)
target_compile_definitions(glmfeed_tests PRIVATE GLMFEED_CATCH_MAJOR=${Catch2_VERSION_MAJOR}
  GLMFEED_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
if(TARGET glmfeed_cuda)
  add_dependencies(glmfeed_tests glmfeed_cuda)
  target_compile_definitions(glmfeed_tests PRIVATE GLMFEED_KERNEL_LOGS="${PROJECT_BINARY_DIR}")
endif()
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

# Only a build with clang has libFuzzer. The others run the same targets on blind mutations.
set(fuzzer glmfeed_mutate)
set(fuzzer_main fuzz/mutator.cpp)
if(GLMFEED_SANITIZE MATCHES fuzzer)
  set(fuzzer glmfeed_fuzz)
  set(fuzzer_main "")
  add_link_options(-fsanitize=fuzzer)
endif()
add_executable(${fuzzer} fuzz/harness.cpp fuzz/targets.cpp support/data.cpp ${fuzzer_main})
target_include_directories(${fuzzer} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(${fuzzer} PRIVATE glmfeed_api)
target_compile_options(${fuzzer} PRIVATE -O0)
target_compile_definitions(${fuzzer} PRIVATE
  GLMFEED_CLAIMS="${CMAKE_CURRENT_SOURCE_DIR}/formats/claims.csv")
set_target_properties(${fuzzer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
