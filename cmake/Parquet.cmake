# The Parquet reader: a module that producers load at run time, built wherever Arrow is found.
set(GLMFEED_ARROW "" CACHE PATH "The folder of pyarrow, whose libraries then read Parquet")

set(arrow_folder "${GLMFEED_ARROW}")
if(SKBUILD AND NOT arrow_folder)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import pyarrow; print(pyarrow.__path__[0])"
    OUTPUT_VARIABLE arrow_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

add_library(arrow_libraries INTERFACE)
if(arrow_folder)
  # A wheel has each library under its soname alone.
  file(GLOB arrow_files "${arrow_folder}/libparquet.so.*" "${arrow_folder}/libarrow.so.*")
  if(NOT arrow_files OR NOT EXISTS "${arrow_folder}/include/parquet")
    message(FATAL_ERROR "GLMFEED_ARROW: ${arrow_folder} lacks Arrow's libraries or headers")
  endif()
  target_include_directories(arrow_libraries SYSTEM INTERFACE "${arrow_folder}/include")
  target_link_libraries(arrow_libraries INTERFACE ${arrow_files})
else()
  find_package(Parquet CONFIG QUIET)
  if(NOT TARGET Parquet::parquet_shared)
    message(STATUS "No Parquet module: it needs GLMFEED_ARROW, or an Arrow under Parquet_ROOT")
    return()
  endif()
  target_link_libraries(arrow_libraries INTERFACE Parquet::parquet_shared)
  # conda-forge's Arrow needs its own, newer C++ runtime and OpenSSL. The program loads these before
  # the module, so it must find them too, but nothing else of that prefix.
  get_filename_component(arrow_prefix "${Parquet_DIR}/../../.." ABSOLUTE)
  if(EXISTS "${arrow_prefix}/conda-meta")
    set(arrow_runtime "${PROJECT_BINARY_DIR}/arrow-runtime")
    file(MAKE_DIRECTORY "${arrow_runtime}")
    foreach(name libstdc++.so.6 libgcc_s.so.1 libcrypto.so.3 libssl.so.3)
      file(CREATE_LINK "${arrow_prefix}/lib/${name}" "${arrow_runtime}/${name}" SYMBOLIC)
    endforeach()
    target_link_options(glmfeed PRIVATE LINKER:--disable-new-dtags)  # For indirect needs too.
    set_property(TARGET glmfeed APPEND PROPERTY
      INSTALL_RPATH "$ORIGIN/arrow-runtime" "$ORIGIN/${module_from_program}/arrow-runtime")
    install(DIRECTORY "${arrow_runtime}" DESTINATION "${module_folder}")
  endif()
endif()

file(GLOB parquet_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/producer/formats/parquet/*.cpp")
add_library(glmfeed_parquet MODULE ${parquet_sources})
# Of the producer it uses only headers.
target_include_directories(glmfeed_parquet PRIVATE
  "$<TARGET_PROPERTY:glmfeed_producer,INTERFACE_INCLUDE_DIRECTORIES>")
target_link_libraries(glmfeed_parquet PRIVATE
  glmfeed_wire arrow_libraries nlohmann_json::nlohmann_json)
target_link_options(glmfeed_parquet PRIVATE LINKER:--exclude-libs,ALL,--as-needed)
set_target_properties(glmfeed_parquet PROPERTIES CXX_VISIBILITY_PRESET hidden)
add_dependencies(glmfeed glmfeed_parquet)

install(TARGETS glmfeed_parquet DESTINATION "${module_folder}")
if(arrow_folder)  # What is installed must outlive pyarrow.
  set_target_properties(glmfeed_parquet PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
  foreach(file IN LISTS arrow_files)
    get_filename_component(name "${file}" NAME)
    file(CREATE_LINK "${file}" "${PROJECT_BINARY_DIR}/${name}" SYMBOLIC)
  endforeach()
  install(FILES ${arrow_files} DESTINATION "${module_folder}")
  file(GLOB arrow_notices "${arrow_folder}-*.dist-info/licenses/*.txt")
  install(FILES ${arrow_notices} DESTINATION "${module_folder}/arrow-licenses")
else()
  set_target_properties(glmfeed_parquet PROPERTIES ${final_search_path})
endif()
