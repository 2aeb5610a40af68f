# What `cmake --install` puts in a prefix.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kbt)

# Two sets, so that a user of the C API needs no Abseil.
install(TARGETS kbt_cpp ${KBT_MODULES} EXPORT kbt-cpp)
if(KBT_SEALED)
  install(TARGETS kbt_c_static EXPORT kbt-c)
else()
  install(TARGETS kbt_c_static EXPORT kbt-cpp)
endif()
if(TARGET kbt_c)
  install(TARGETS kbt_c EXPORT kbt-c)
  install(EXPORT kbt-c NAMESPACE kbt:: DESTINATION ${package_folder})

  file(RELATIVE_PATH pc_to_include /${CMAKE_INSTALL_LIBDIR}/pkgconfig /${CMAKE_INSTALL_INCLUDEDIR})
  list(JOIN KBT_CXX_RUNTIME " -l" pc_runtime)
  configure_file(cmake/kbt.pc.in kbt.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/kbt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
install(EXPORT kbt-cpp NAMESPACE kbt:: DESTINATION ${package_folder})
write_basic_package_version_file(kbt-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/kbt-config.cmake.in kbt-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kbt-config.cmake ${PROJECT_BINARY_DIR}/kbt-config-version.cmake DESTINATION ${package_folder})

install(FILES sampler/c/kbt.h sampler/c/kbt_draft.h sampler/llama/kbt_llama.h TYPE INCLUDE)
install(DIRECTORY sampler/llama/kbt_llama TYPE INCLUDE)
foreach(folder sampler sampler/boltzmann sampler/draft sampler/head sampler/provenance sampler/two_token)
  file(GLOB headers ${folder}/*.h)
  install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kbt/${folder})
endforeach()

install(FILES LICENSE NOTICE TYPE DOC)
if(KBT_COMMAND)
  install(TARGETS kbt_command)
endif()
