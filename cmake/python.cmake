# The wheel: the extension module and the command. pyproject.toml adds the Python files.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_STATIC NOMINSIZE STABLE_ABI)
kbt_compile(_core sampler/python/binding sampler/llama/ggml)
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(_core PRIVATE kbt_head kbt_study kbt_two_token)
if(KBT_CUDA)
  target_compile_definitions(_core PRIVATE KBT_CUDA)
  target_link_libraries(_core PRIVATE kbt_cuda)
else()
  set_source_files_properties(sampler/python/binding/cuda.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
if(NOT APPLE)
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)  # Torch may bring an Abseil of its own.
endif()

if(SKBUILD)
  install(TARGETS _core DESTINATION kbt)
  install(TARGETS kbt_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
