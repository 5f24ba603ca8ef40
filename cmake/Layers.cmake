# Each layer's include path holds a link to its own folder and nothing else, so including a header
# of a layer that it does not use fails to compile.
function(glmfeed_include_root name folder result)
  set(root "${PROJECT_BINARY_DIR}/include/${name}")
  get_filename_component(parent "${root}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${root}/${folder}" SYMBOLIC)
  set(${result} "${root}" PARENT_SCOPE)
endfunction()

# glmfeed_layer(NAME FOLDER [USES ...] [PRIVATE ...]) makes the library glmfeed_NAME of the sources
# in FOLDER.
function(glmfeed_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "USES;PRIVATE")
  glmfeed_include_root(${name} ${folder} include_root)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$|/formats/parquet/")  # Targets of their own.
  add_library(glmfeed_${name} STATIC ${sources})
  target_include_directories(glmfeed_${name} PUBLIC "${include_root}")
  list(TRANSFORM layer_USES PREPEND glmfeed_)
  target_link_libraries(glmfeed_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE})
endfunction()
