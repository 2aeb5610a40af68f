# Stands for a library that the host fetches. Its target has the name of its build folder.
cmake_path(GET CMAKE_CURRENT_BINARY_DIR FILENAME name)
add_library(${name} INTERFACE)
