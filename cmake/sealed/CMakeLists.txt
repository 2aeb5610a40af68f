# A libkbt.a that is self-contained, and shows a host nothing but kbt_*. It has a folder of its own,
# so that it can drop the host's linker and link flags: only GNU ld can do this step.

set(CMAKE_EXE_LINKER_FLAGS "")
set(CMAKE_LINKER_TYPE DEFAULT)
set_property(DIRECTORY PROPERTY LINK_OPTIONS -r -nostdlib -fuse-ld=bfd LINKER:--force-group-allocation,--unique)
get_directory_property(flags LINK_OPTIONS)
check_linker_flag(CXX "${flags}" KBT_CAN_SEAL)
if(NOT (KBT_CAN_SEAL AND CMAKE_OBJCOPY AND CMAKE_EXECUTABLE_FORMAT STREQUAL ELF))
  return()
endif()

# Links kbt and Abseil into one object, and makes its other symbols local. Groups are dissolved,
# or the final link would merge our inline functions with the host's; and a "unique" symbol has
# to be weakened before it can be made local. Abseil's weak references to initialisers of its
# thread-locals stay undefined, so they are renamed, and cannot bind to a host's.
add_executable(kbt_linked $<TARGET_OBJECTS:kbt_c_objects>)
target_link_libraries(kbt_linked PRIVATE ${all_modules})
set_target_properties(kbt_linked PROPERTIES POSITION_INDEPENDENT_CODE OFF)
add_custom_command(
  OUTPUT kbt.o
  COMMAND ${CMAKE_NM} --defined-only --extern-only --format=just-symbols $<TARGET_FILE:kbt_linked> > kbt.defined
  COMMAND ${CMAKE_OBJCOPY} --wildcard --weaken-symbols=kbt.defined --weaken-symbol=!kbt_* $<TARGET_FILE:kbt_linked> kbt.o
  COMMAND ${CMAKE_NM} --undefined-only --format=just-symbols kbt.o | sed -n "s/^_ZTHN4absl\\(.*\\)/& _ZTHN3kbt\\1/p" > kbt.renamed
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=kbt_* --redefine-syms=kbt.renamed kbt.o
  DEPENDS kbt_linked
  VERBATIM)
add_library(kbt_c_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/kbt.o)
set_target_properties(kbt_c_static PROPERTIES LINKER_LANGUAGE CXX)
if(NOT CMAKE_ARCHIVE_OUTPUT_DIRECTORY)
  set_target_properties(kbt_c_static PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
set(KBT_SEALED ON PARENT_SCOPE)
