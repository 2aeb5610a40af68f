# kbt-llama, where llama.cpp's headers are found. The program that it runs brings the libraries.

find_path(KBT_LLAMA_INCLUDE llama.h)
find_path(KBT_GGML_INCLUDE ggml.h HINTS ${KBT_LLAMA_INCLUDE} ${KBT_LLAMA_INCLUDE}/../ggml/include)
if(NOT KBT_HEAD OR NOT KBT_LLAMA_INCLUDE OR NOT KBT_GGML_INCLUDE OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(STATUS "kbt: no kbt-llama; it needs Linux, KBT_HEAD, and llama.cpp in CMAKE_PREFIX_PATH")
  return()
endif()

add_library(kbt_preload MODULE $<TARGET_OBJECTS:kbt_c_objects>)
kbt_compile(kbt_preload sampler/llama/preload)
set_target_properties(kbt_preload PROPERTIES OUTPUT_NAME kbt-llama INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(kbt_preload PRIVATE sampler/c sampler/llama)
target_include_directories(kbt_preload SYSTEM PRIVATE ${KBT_LLAMA_INCLUDE} ${KBT_GGML_INCLUDE})
target_link_libraries(kbt_preload PRIVATE kbt_head ${CMAKE_DL_LIBS})
# sampler/llama/preload/BUILD.bazel says why.
target_compile_options(kbt_preload PRIVATE -fplt)
target_link_options(kbt_preload PRIVATE -static-libstdc++ LINKER:-z,lazy,--gc-sections
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/sampler/llama/preload/exports.lds)

file(RELATIVE_PATH KBT_PRELOAD /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR}/libkbt-llama.so)
configure_file(sampler/llama/preload/kbt-llama.in kbt-llama @ONLY)
install(TARGETS kbt_preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(PROGRAMS ${PROJECT_BINARY_DIR}/kbt-llama TYPE BIN)
