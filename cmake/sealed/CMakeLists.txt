# Static C libraries that are self-contained, and show a host nothing but kbt_*. They have a folder
# of their own, so as to drop the host's linker and link flags: only GNU ld can do this step.

set(CMAKE_EXE_LINKER_FLAGS "")
set(CMAKE_LINKER_TYPE DEFAULT)
set_property(DIRECTORY PROPERTY LINK_OPTIONS -r -nostdlib -fuse-ld=bfd LINKER:--force-group-allocation,--unique)
get_directory_property(flags LINK_OPTIONS)
check_linker_flag(CXX "${flags}" KBT_CAN_SEAL)
if(NOT (KBT_CAN_SEAL AND CMAKE_OBJCOPY AND CMAKE_EXECUTABLE_FORMAT STREQUAL ELF))
  return()
endif()
if(NOT CMAKE_ARCHIVE_OUTPUT_DIRECTORY)
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# Links kbt and Abseil into one object, and makes its other symbols local. Groups are dissolved,
# or the final link would merge our inline functions with the host's; and a "unique" symbol has
# to be weakened before it can be made local. Abseil's weak references to initialisers of its
# thread-locals stay undefined, so they are renamed, and cannot bind to a host's.
foreach(name kbt_c_core kbt_c_static)
  add_executable(${name}_linked EXCLUDE_FROM_ALL)
  target_link_libraries(${name}_linked PRIVATE ${name}_objects)
  set_target_properties(${name}_linked PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  set(linked $<TARGET_FILE:${name}_linked>)
  add_custom_command(
    OUTPUT ${name}.o
    COMMAND ${CMAKE_NM} --defined-only --extern-only --format=just-symbols ${linked} > ${name}.defined
    COMMAND ${CMAKE_OBJCOPY} --wildcard --weaken-symbols=${name}.defined --weaken-symbol=!kbt_* ${linked} ${name}.o
    COMMAND ${CMAKE_NM} --undefined-only --format=just-symbols ${name}.o | sed -n "s/^_ZTHN4absl\\(.*\\)/& _ZTHN3kbt\\1/p" > ${name}.renamed
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=kbt_* --redefine-syms=${name}.renamed ${name}.o
    DEPENDS ${name}_linked
    VERBATIM)
  add_library(${name} STATIC ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
endforeach()
set(KBT_SEALED ON PARENT_SCOPE)
