# What is installed outside a wheel: the program, its manual, and the library with its CMake package.
install(TARGETS glmfeed)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(NOT GLMFEED_LIBRARY OR GLMFEED_SANITIZE)
  return()
endif()

# It is linked from the objects that the program is made of, and exports only glmfeed::api.
set(exports "${PROJECT_BINARY_DIR}/library.map")
file(CONFIGURE OUTPUT "${exports}"
  CONTENT "{ global: _ZN7glmfeed3api*; _ZNK7glmfeed3api*; _ZT?N7glmfeed3api*; local: *; };\n")
add_library(glmfeed_library SHARED $<TARGET_OBJECTS:glmfeed_api>)
target_link_libraries(glmfeed_library PRIVATE glmfeed_api)
target_link_options(glmfeed_library PRIVATE "LINKER:--version-script=${exports},--no-undefined")
target_compile_features(glmfeed_library INTERFACE cxx_std_17)
set_target_properties(glmfeed_library PROPERTIES OUTPUT_NAME glmfeed EXPORT_NAME glmfeed
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  ${final_search_path})
add_dependencies(glmfeed glmfeed_library)  # So that what built the program can be installed.

install(TARGETS glmfeed_library EXPORT glmfeed INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES api/glmfeed.hpp DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/glmfeed")
install(FILES api/specs.hpp DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/glmfeed/api")

include(CMakePackageConfigHelpers)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/glmfeed")
write_basic_package_version_file(glmfeedConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT glmfeed NAMESPACE glmfeed:: FILE glmfeedConfig.cmake DESTINATION "${package_folder}")
install(FILES "${PROJECT_BINARY_DIR}/glmfeedConfigVersion.cmake" DESTINATION "${package_folder}")
