# The tests that need no command, and the fuzzer, for the compilers that Bazel's set-up lacks.
# `run` configures this.

cmake_minimum_required(VERSION 3.24)
project(kbt_toolchains C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
set(KBT_TWO_TOKEN ${FUZZ})
set(KBT_COMMAND OFF)
add_subdirectory(${root} kbt EXCLUDE_FROM_ALL)
if(NOT TARGET absl::strings)
  find_package(absl REQUIRED)
endif()

file(GLOB common ${root}/sampler/internal/reference/*.cc ${root}/tools/cli/io/*.cc)
if(FUZZ)
  file(GLOB own ${root}/sampler/c/*.cc ${root}/tests/fuzz/*.cc)
  list(FILTER own EXCLUDE REGEX "_test.cc$")
  add_executable(main ${common} ${own})
  target_link_libraries(main kbt::two_token -fsanitize=fuzzer)
else()
  if(CMAKE_CROSSCOMPILING)
    add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
  else()
    find_package(GTest CONFIG REQUIRED)
  endif()
  set(own support/cases support/close_calls support/frequencies support/rows budget_test distribution_test edits_test
      logprobs_test reference_test repeats_test sampler_test score_test serving_test shards_test softmax_test
      sums_test threads_test vectors_test watermark_test head/head_test)
  if(NOT WIN32)
    list(APPEND own errors_test)  # It makes guard pages with mmap.
  endif()
  list(TRANSFORM own REPLACE ".+" "${root}/tests/\\0.cc")
  add_executable(main ${common} ${own})
  target_link_libraries(main kbt::head GTest::gmock_main)
  if(WIN32)  # Through the DLL.
    add_executable(in_c ${root}/tests/c_api_test.c)
    target_link_libraries(in_c kbt::c)
  endif()
endif()
target_link_libraries(main absl::strings)
target_include_directories(main SYSTEM PRIVATE ${KBT_JSON_INCLUDE})
target_compile_options(main PRIVATE -O1 -ffp-contract=off)
