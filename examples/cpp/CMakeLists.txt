# A project of its own. See docs/library.md.
cmake_minimum_required(VERSION 3.22)
project(glmfeed_example LANGUAGES CXX)

find_package(glmfeed REQUIRED)

add_executable(fit_table fit_table.cpp)
target_link_libraries(fit_table PRIVATE glmfeed::glmfeed)
