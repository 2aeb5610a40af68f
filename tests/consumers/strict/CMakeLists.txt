# A host with every habit of real engines that has broken a guest. It gives no build type.

cmake_minimum_required(VERSION 3.24)
project(engine C CXX)

option(BUILD_SHARED_LIBS "" ON)  # As whisper.cpp and CTranslate2.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
string(APPEND CMAKE_CXX_FLAGS " -fno-exceptions -fno-rtti")  # As MNN and ExecuTorch.
add_compile_options(-Wall -Wextra -Wshadow -Werror)
string(APPEND CMAKE_EXE_LINKER_FLAGS " -fuse-ld=gold -Wl,--icf=all,--gc-sections")

set(KBT_FETCH ON)
add_subdirectory(kbt)

include(FetchContent)
FetchContent_Declare(highway SOURCE_DIR ${PROJECT_SOURCE_DIR}/own_library)
FetchContent_MakeAvailable(highway)
FetchContent_Declare(nlohmann_json SOURCE_DIR ${PROJECT_SOURCE_DIR}/own_library)
FetchContent_MakeAvailable(nlohmann_json)

add_library(engine engine.cpp)
target_link_libraries(engine PRIVATE kbt::c_core highway-build nlohmann_json-build)
add_executable(in_cpp17 main.cpp)
target_link_libraries(in_cpp17 PRIVATE engine)

add_executable(small sample.c)
target_link_libraries(small PRIVATE kbt::c_core)
add_executable(in_c c_api_test.c)
target_link_libraries(in_c PRIVATE kbt::c_static)
add_executable(in_cpp sample.cc)
target_link_libraries(in_cpp PRIVATE kbt::kbt)
