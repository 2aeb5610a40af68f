# The C libraries: kbt::c_core, and libkbt.so and libkbt.a, which have every module that is on.

set(core_sources sampler/c/kbt.cc sampler/c/options.cc sampler/c/serving.cc)
set(all_sources ${core_sources})
set(all_modules kbt_core)
foreach(module dialects draft head provenance shards)
  if(TARGET kbt_${module})
    list(APPEND all_sources sampler/c/${module}.cc)
    list(PREPEND all_modules kbt_${module})
  endif()
endforeach()
if(KBT_HEAD)
  list(APPEND all_sources sampler/llama sampler/llama/ggml)
endif()

function(kbt_c_library target type sources modules)
  add_library(${target} ${type})
  kbt_compile(${target} ${sources})
  target_include_directories(${target} PRIVATE sampler/c)
  target_link_libraries(${target} PRIVATE ${modules})
endfunction()

kbt_c_library(kbt_c_core STATIC "${core_sources}" kbt_core)
set_target_properties(kbt_c_core PROPERTIES EXCLUDE_FROM_ALL ON)  # Installed, libkbt.a serves as well.

get_property(can_share GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
if(can_share)
  kbt_c_library(kbt_c SHARED "${all_sources}" "${all_modules}")
  set_target_properties(kbt_c PROPERTIES OUTPUT_NAME kbt VERSION ${PROJECT_VERSION} SOVERSION 2 INSTALL_RPATH_USE_LINK_PATH ON
                                         DEFINE_SYMBOL KBT_BUILDS_DLL)
  if(APPLE)
    target_link_options(kbt_c PRIVATE LINKER:-dead_strip)
  elseif(NOT WIN32)
    target_link_options(kbt_c PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/sampler/c/exports.lds LINKER:--gc-sections,--as-needed)
  endif()
endif()

# An Abseil that the host builds is shared with the host, and so is not sealed in.
get_target_property(abseil_kind absl::status TYPE)
get_target_property(is_prebuilt absl::status IMPORTED)
if(abseil_kind STREQUAL STATIC_LIBRARY AND (is_prebuilt OR KBT_ABSEIL_INCLUDE))
  kbt_c_library(kbt_c_objects OBJECT "${all_sources}" "${all_modules}")
  set_target_properties(kbt_c_objects PROPERTIES EXCLUDE_FROM_ALL ON)
  add_subdirectory(cmake/sealed sealed)
endif()
if(NOT KBT_SEALED)
  message(STATUS "kbt: libkbt.a needs Abseil beside it; to be self-contained it takes a static Abseil and GNU binutils")
  kbt_c_library(kbt_c_static STATIC "${all_sources}" "${all_modules}")
endif()
if(NOT MSVC)  # There, the DLL has a kbt.lib.
  set_target_properties(kbt_c_static PROPERTIES OUTPUT_NAME kbt)
endif()

# So that a project in plain C can link the archive.
set(KBT_CXX_RUNTIME ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER KBT_CXX_RUNTIME INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|c\\+\\+abi|m)$")
target_link_libraries(kbt_c_static INTERFACE ${KBT_CXX_RUNTIME})

foreach(name c c_core c_static)
  if(TARGET kbt_${name})
    add_library(kbt::${name} ALIAS kbt_${name})
    set_target_properties(kbt_${name} PROPERTIES EXPORT_NAME ${name})
    target_include_directories(kbt_${name} SYSTEM INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sampler/c> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sampler/llama>)
    target_include_directories(kbt_${name} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  endif()
endforeach()
