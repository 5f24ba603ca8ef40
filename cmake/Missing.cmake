# Tells someone whose machine lacks a build requirement what to install.
function(glmfeed_fail_without)
  list(JOIN ARGN ", " missing)
  file(READ "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../scripts/setup.sh" setup)
  string(REGEX MATCH "library_packages=\\(([^)]*)\n\\)" ignored "${setup}")
  string(REGEX REPLACE "\n +" " " libraries "${CMAKE_MATCH_1}")
  message(FATAL_ERROR "glmfeed cannot be built, since this machine lacks ${missing}.\n"
    "On Debian or Ubuntu, run:\n"
    "  sudo apt-get install g++ pkg-config python3-dev${libraries}\n"
    "Elsewhere, or without root, run this in a checkout of glmfeed:\n"
    "  conda env create --file environment.yml && conda activate glmfeed\n"
    "Then try again. docs/install.md has more.")
endfunction()

# project() would stop with a message that names none of the libraries.
if(NOT (CMAKE_CXX_COMPILER OR CMAKE_TOOLCHAIN_FILE OR DEFINED ENV{CXX}))
  find_program(any_compiler NAMES c++ g++ clang++ NO_CACHE)
  if(NOT any_compiler)
    glmfeed_fail_without("a C++ compiler")
  endif()
endif()
