find_package(Catch2 REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(glmfeed_tests ${sources})
target_include_directories(glmfeed_tests PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(glmfeed_tests PRIVATE glmfeed_cli Catch2::Catch2)
target_compile_definitions(glmfeed_tests PRIVATE GLMFEED_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
# The code under test is in the libraries. Optimizing the tests would only slow the build.
target_compile_options(glmfeed_tests PRIVATE -O0)
set_target_properties(glmfeed_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_test(NAME unit COMMAND glmfeed_tests)
