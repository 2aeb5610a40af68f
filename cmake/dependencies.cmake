# Finds each dependency, or with KBT_FETCH downloads it. A host's own targets come first, and a
# download has a name that starts with kbt_, so it takes none that a host might declare later.

include(FetchContent)

# A pip build has no one to ask, so it takes the pinned packages if it can install them.
if(SKBUILD AND CMAKE_HOST_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/tools/cmake-prefixes OUTPUT_VARIABLE pinned OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(APPEND CMAKE_PREFIX_PATH ${pinned})
endif()

set(advice "install it, add it to CMAKE_PREFIX_PATH (tools/cmake-prefixes prints one that serves), or set KBT_FETCH=ON")

# Leaves the sources in kbt_NAME_SOURCE_DIR. Further arguments go to FetchContent_Declare.
macro(kbt_fetch name repository tag)
  if(NOT KBT_FETCH)
    message(FATAL_ERROR "kbt needs ${name}, such as its release ${tag}: ${advice}")
  endif()
  FetchContent_Declare(kbt_${name} GIT_REPOSITORY https://${repository} GIT_TAG ${tag} GIT_SHALLOW ON ${ARGN})
  FetchContent_MakeAvailable(kbt_${name})
endmacro()

# Looks for a header in the host's `target`, and then on the system. Headers are the same for every
# machine, so a cross-build may take this one's.
macro(kbt_find variable header target)
  set(hints)
  if(TARGET ${target})
    get_target_property(hints ${target} INTERFACE_INCLUDE_DIRECTORIES)
    string(REGEX REPLACE "\\$<BUILD_INTERFACE:([^>]*)>" "\\1" hints "${hints}")
  endif()
  find_path(${variable} ${header} PATHS ${hints} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  find_path(${variable} ${header} PATH_SUFFIXES include eigen3 NO_CMAKE_FIND_ROOT_PATH)
endmacro()

macro(kbt_headers variable header target folder name repository tag)
  kbt_find(${variable} ${header} ${target})
  if(NOT ${variable})
    kbt_fetch(${name} ${repository} ${tag} SOURCE_SUBDIR no-cmake-wanted)
    set(${variable} ${kbt_${name}_SOURCE_DIR}/${folder})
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
  set(KBT_ABSEIL_INCLUDE ${kbt_abseil_SOURCE_DIR})
  if(NOT ABSL_ENABLE_INSTALL)  # Then only the parts that kbt links are built.
    set_property(DIRECTORY ${kbt_abseil_SOURCE_DIR} PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endif()

# Each header named here is one that too old a release lacks: kbt needs Highway 1.3 and CLI11 2.6.
kbt_headers(KBT_HIGHWAY_INCLUDE hwy/auto_tune.h hwy . highway github.com/google/highway 1.4.0)

# A host may link only the core, so JSON is neither missed nor downloaded until kbt_json is built.
if(KBT_DIALECTS)
  kbt_find(KBT_JSON_INCLUDE nlohmann/json.hpp nlohmann_json::nlohmann_json)
  if(KBT_JSON_INCLUDE)
    add_custom_target(kbt_json)
  elseif(KBT_FETCH)
    include(ExternalProject)
    ExternalProject_Add(kbt_json GIT_REPOSITORY https://github.com/nlohmann/json GIT_TAG v3.12.0 GIT_SHALLOW ON UPDATE_COMMAND ""
                        SOURCE_DIR ${PROJECT_BINARY_DIR}/json CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND "")
    set(KBT_JSON_INCLUDE ${PROJECT_BINARY_DIR}/json/include)
  elseif(PROJECT_IS_TOP_LEVEL)
    message(FATAL_ERROR "kbt needs nlohmann_json: ${advice}")
  else()
    add_custom_target(kbt_json COMMAND ${CMAKE_COMMAND} -E echo "Link kbt::c_core or kbt::core, or else kbt needs nlohmann_json: ${advice}"
                               COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
    set(KBT_JSON_INCLUDE "")
  endif()
endif()
if(KBT_COMMAND)
  kbt_headers(KBT_CLI11_INCLUDE CLI/ExtraValidators.hpp CLI11::CLI11 include cli11 github.com/CLIUtils/CLI11 v2.6.2)
endif()
if(KBT_TWO_TOKEN)
  kbt_headers(KBT_EIGEN_INCLUDE Eigen/Core Eigen3::Eigen . eigen gitlab.com/libeigen/eigen 3.4.0)
  kbt_headers(KBT_LBFGS_INCLUDE lbfgs.h none include liblbfgs github.com/chokkan/liblbfgs v1.10)
  if(kbt_liblbfgs_SOURCE_DIR)
    set(KBT_LBFGS_SOURCE ${kbt_liblbfgs_SOURCE_DIR}/lib/lbfgs.c)
  else()
    find_library(KBT_LBFGS_LIBRARY NAMES liblbfgs.a lbfgs REQUIRED)
  endif()
endif()
