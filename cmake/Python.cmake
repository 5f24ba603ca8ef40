# The Python package. In a build folder, python/glmfeed can be imported as it stands.
if(NOT nanobind_ROOT)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/glmfeed")
glmfeed_include_root(python python/binding include_root)
file(GLOB binding_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/binding/*.cpp")
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${binding_sources})
target_include_directories(_core PRIVATE "${include_root}")
target_link_libraries(_core PRIVATE glmfeed_api)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
add_dependencies(_core glmfeed)
# nanobind's own sources are not ours to lint.
get_target_property(linked _core LINK_LIBRARIES)
list(FILTER linked INCLUDE REGEX "^nanobind")
set_target_properties(${linked} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

file(GLOB package_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/glmfeed/*.py*")
file(MAKE_DIRECTORY "${package}/bin")
foreach(source IN LISTS package_files)
  get_filename_component(name "${source}" NAME)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${PROJECT_BINARY_DIR}/glmfeed" "${package}/bin/glmfeed" SYMBOLIC)

# scikit-build-core adds the Python files itself.
if(SKBUILD)
  set_target_properties(_core PROPERTIES ${final_search_path})
  install(TARGETS _core DESTINATION glmfeed)
  install(TARGETS glmfeed DESTINATION "${module_folder}")
else()
  # ./dev gpu-bundle puts the shared libraries there. Unlike a RUNPATH, an RPATH also serves the
  # libraries that those need.
  set_target_properties(_core PROPERTIES BUILD_RPATH "$ORIGIN/../../lib")
  target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
endif()
