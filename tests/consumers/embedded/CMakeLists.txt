cmake_minimum_required(VERSION 3.24)
project(consumer C CXX)

add_subdirectory(kbt)
add_executable(small sample.c)
target_link_libraries(small PRIVATE kbt::c_core)

add_executable(in_c c_api_test.c)
target_link_libraries(in_c PRIVATE kbt::c_static)
add_executable(in_cpp sample.cc)
target_link_libraries(in_cpp PRIVATE kbt::kbt)
