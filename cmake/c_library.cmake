# libkbt.so and libkbt.a, which show a host nothing but kbt_*.

add_library(kbt_c_objects OBJECT)
kbt_compile(kbt_c_objects sampler/c)
set(KBT_C_NEEDS kbt_cpp)
if(KBT_HEAD)
  kbt_compile(kbt_c_objects sampler/llama sampler/llama/ggml)
  target_include_directories(kbt_c_objects PRIVATE sampler/c)
  list(PREPEND KBT_C_NEEDS kbt_head)
else()
  set_source_files_properties(sampler/c/head.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
if(NOT KBT_DRAFT)
  set_source_files_properties(sampler/c/draft.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
if(NOT KBT_PROVENANCE)
  set_source_files_properties(sampler/c/provenance.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
if(NOT KBT_SHARDS)
  target_compile_definitions(kbt_c_objects PRIVATE KBT_NO_SHARDS)
endif()
target_link_libraries(kbt_c_objects PRIVATE ${KBT_C_NEEDS})

add_library(kbt_c SHARED $<TARGET_OBJECTS:kbt_c_objects>)
set_target_properties(kbt_c PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 2 INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(kbt_c PRIVATE ${KBT_C_NEEDS})
if(APPLE)
  target_link_options(kbt_c PRIVATE LINKER:-exported_symbol,_kbt_* LINKER:-dead_strip)
else()
  target_link_options(kbt_c PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/sampler/c/exports.lds LINKER:--gc-sections,--as-needed)
endif()

get_target_property(abseil_kind absl::status TYPE)
check_linker_flag(CXX "-r;-nostdlib;LINKER:--force-group-allocation" KBT_CAN_SEAL)
if(abseil_kind STREQUAL STATIC_LIBRARY AND KBT_CAN_SEAL AND CMAKE_OBJCOPY)
  # Links kbt and Abseil into one object, and makes its other symbols local. Groups are dissolved,
  # or the final link would merge our inline functions with the host's; and a "unique" symbol has
  # to be weakened before it can be made local. Abseil's weak references to initialisers of its
  # thread-locals stay undefined, so they are renamed, and cannot bind to a host's.
  add_executable(kbt_linked $<TARGET_OBJECTS:kbt_c_objects>)
  target_link_libraries(kbt_linked PRIVATE ${KBT_C_NEEDS})
  target_link_options(kbt_linked PRIVATE -r -nostdlib LINKER:--force-group-allocation,--unique)
  set_target_properties(kbt_linked PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  add_custom_command(
    OUTPUT kbt.o
    COMMAND ${CMAKE_NM} --defined-only --extern-only --format=just-symbols $<TARGET_FILE:kbt_linked> > kbt.defined
    COMMAND ${CMAKE_OBJCOPY} --wildcard --weaken-symbols=kbt.defined --weaken-symbol=!kbt_* $<TARGET_FILE:kbt_linked> kbt.o
    COMMAND ${CMAKE_NM} --undefined-only --format=just-symbols kbt.o | sed -n "s/^_ZTHN4absl\\(.*\\)/& _ZTHN3kbt\\1/p" > kbt.renamed
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=kbt_* --redefine-syms=kbt.renamed kbt.o
    DEPENDS kbt_linked
    VERBATIM)
  add_library(kbt_c_static STATIC ${PROJECT_BINARY_DIR}/kbt.o)
  set_target_properties(kbt_c_static PROPERTIES LINKER_LANGUAGE CXX)
  set(KBT_SEALED ON)
else()
  message(STATUS "kbt: libkbt.a is not self-contained; that needs a static Abseil and GNU binutils")
  add_library(kbt_c_static STATIC $<TARGET_OBJECTS:kbt_c_objects>)
  target_link_libraries(kbt_c_static PRIVATE ${KBT_C_NEEDS})
endif()

# So that a project in plain C can link the archive.
set(KBT_CXX_RUNTIME ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER KBT_CXX_RUNTIME INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|c\\+\\+abi|m)$")
target_link_libraries(kbt_c_static INTERFACE ${KBT_CXX_RUNTIME})

foreach(name c c_static)
  add_library(kbt::${name} ALIAS kbt_${name})
  set_target_properties(kbt_${name} PROPERTIES OUTPUT_NAME kbt EXPORT_NAME ${name})
  target_include_directories(kbt_${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sampler/c> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sampler/llama>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
