cmake_minimum_required(VERSION 3.24)
project(consumer C CXX)

find_package(kbt REQUIRED)
add_executable(in_c sample.c)
target_link_libraries(in_c PRIVATE kbt::c)  # Or kbt::c_static.
add_executable(in_cpp sample.cc)
target_link_libraries(in_cpp PRIVATE kbt::kbt)

add_executable(with_archive c_api_test.c)
target_link_libraries(with_archive PRIVATE kbt::c_static)
add_executable(with_two_tokens two_tokens.cc)
target_link_libraries(with_two_tokens PRIVATE kbt::two_token)
