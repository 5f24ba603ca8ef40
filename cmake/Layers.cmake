# glmfeed_layer(NAME FOLDER [USES ...] [PRIVATE ...]) makes the library glmfeed_NAME of the sources
# in FOLDER. Each layer's include path holds a link to its own folder and nothing else, so including
# a header of a layer that is not in USES fails to compile.
function(glmfeed_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "USES;PRIVATE")
  set(include_root "${PROJECT_BINARY_DIR}/include/${name}")
  get_filename_component(parent "${include_root}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${include_root}/${folder}" SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(glmfeed_${name} STATIC ${sources})
  target_include_directories(glmfeed_${name} PUBLIC "${include_root}")
  list(TRANSFORM layer_USES PREPEND glmfeed_)
  target_link_libraries(glmfeed_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE})
endfunction()
