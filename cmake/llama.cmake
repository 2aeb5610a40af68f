# kbt-llama. It needs nothing of llama.cpp, which the program that it runs brings.

if(NOT KBT_DIALECTS OR NOT KBT_DRAFT OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(STATUS "kbt: no kbt-llama; it needs Linux, KBT_DIALECTS and KBT_DRAFT")
  return()
endif()

add_library(kbt_preload MODULE)
kbt_compile(kbt_preload sampler/llama/preload)
if(KBT_HEAD)
  kbt_compile(kbt_preload sampler/llama/ggml)
  target_link_libraries(kbt_preload PRIVATE kbt_head)
else()
  set_source_files_properties(sampler/llama/preload/head.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
set_target_properties(kbt_preload PROPERTIES OUTPUT_NAME kbt-llama INSTALL_RPATH_USE_LINK_PATH ON)
# The program catches what this throws, so both must use one unwinder, whatever LDFLAGS say.
target_link_libraries(kbt_preload PRIVATE kbt_cpp absl::cleanup absl::strings gcc_s ${CMAKE_DL_LIBS})
# sampler/llama/preload/BUILD.bazel says why.
target_compile_options(kbt_preload PRIVATE -fplt)
target_link_options(kbt_preload PRIVATE -static-libstdc++ LINKER:-z,lazy,--gc-sections
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/sampler/llama/preload/exports.lds)

if(SKBUILD)
  set(KBT_PRELOAD ../lib/libkbt-llama.so)
  install(TARGETS kbt_preload LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/kbt-llama DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  file(RELATIVE_PATH KBT_PRELOAD /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR}/libkbt-llama.so)
  install(TARGETS kbt_preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(PROGRAMS ${PROJECT_BINARY_DIR}/kbt-llama TYPE BIN)
endif()
configure_file(sampler/llama/preload/kbt-llama.in kbt-llama @ONLY)
