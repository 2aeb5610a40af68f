# Finds each dependency, or with KBT_FETCH downloads it. A host's own absl:: targets come first.

include(FetchContent)

# A pip build has no one to ask, so it takes the pinned packages if it can install them.
if(SKBUILD AND CMAKE_HOST_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/tools/cmake-prefixes OUTPUT_VARIABLE pinned OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(APPEND CMAKE_PREFIX_PATH ${pinned})
endif()

# Leaves the sources in NAME_SOURCE_DIR. Further arguments go to FetchContent_Declare.
macro(kbt_fetch name repository tag)
  if(NOT KBT_FETCH)
    message(FATAL_ERROR "kbt needs ${name}: install it, add it to CMAKE_PREFIX_PATH, or set KBT_FETCH=ON")
  endif()
  FetchContent_Declare(${name} GIT_REPOSITORY https://${repository} GIT_TAG ${tag} GIT_SHALLOW ON ${ARGN})
  FetchContent_MakeAvailable(${name})
endmacro()

# Headers are the same for every target, so a cross-build may take the host's.
macro(kbt_headers variable header folder name repository tag)
  find_path(${variable} ${header} PATH_SUFFIXES eigen3 NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${variable})
    kbt_fetch(${name} ${repository} ${tag} SOURCE_SUBDIR no-cmake-wanted)
    set(${variable} ${${name}_SOURCE_DIR}/${folder})
  endif()
endmacro()

if(NOT TARGET absl::status)
  find_package(absl CONFIG QUIET)
endif()
if(NOT TARGET absl::status)
  set(ABSL_PROPAGATE_CXX_STD ON)
  set(ABSL_ENABLE_INSTALL OFF)
  if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
    set(ABSL_ENABLE_INSTALL ON)  # The installed C++ library needs it.
  endif()
  kbt_fetch(abseil github.com/abseil/abseil-cpp 20260107.1)
  if(NOT ABSL_ENABLE_INSTALL)  # Then only the parts that kbt links are built.
    set_property(DIRECTORY ${abseil_SOURCE_DIR} PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endif()

# Each header named here is one that too old a release lacks: kbt needs Highway 1.3 and CLI11 2.6.
kbt_headers(KBT_HIGHWAY_INCLUDE hwy/auto_tune.h . highway github.com/google/highway 1.4.0)
if(KBT_DIALECTS)
  kbt_headers(KBT_JSON_INCLUDE nlohmann/json.hpp include nlohmann_json github.com/nlohmann/json v3.12.0)
endif()
if(KBT_COMMAND)
  kbt_headers(KBT_CLI11_INCLUDE CLI/ExtraValidators.hpp include cli11 github.com/CLIUtils/CLI11 v2.6.2)
endif()
if(KBT_TWO_TOKEN)
  kbt_headers(KBT_EIGEN_INCLUDE Eigen/Core . eigen gitlab.com/libeigen/eigen 3.4.0)
  kbt_headers(KBT_LBFGS_INCLUDE lbfgs.h include liblbfgs github.com/chokkan/liblbfgs v1.10)
  if(liblbfgs_SOURCE_DIR)
    set(KBT_LBFGS_SOURCE ${liblbfgs_SOURCE_DIR}/lib/lbfgs.c)
  else()
    find_library(KBT_LBFGS_LIBRARY NAMES liblbfgs.a lbfgs REQUIRED)
  endif()
endif()
