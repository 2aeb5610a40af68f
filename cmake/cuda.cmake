# kbt::cuda, which is not installed while it is experimental.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

# The arithmetic must round as on the CPU, even if the host asks for --use_fast_math.
add_library(kbt_kernels OBJECT sampler/cuda/internal/device/enqueue.cu)
target_include_directories(kbt_kernels PRIVATE ${PROJECT_SOURCE_DIR})
set_property(TARGET kbt_kernels PROPERTY CUDA_STANDARD)  # CMake knows C++20 for CUDA only from 3.25.2.
target_compile_options(kbt_kernels PRIVATE --std=c++20 --expt-relaxed-constexpr --fmad=false --ftz=false --prec-div=true)

add_library(kbt_cuda STATIC $<TARGET_OBJECTS:kbt_kernels>)
add_library(kbt::cuda ALIAS kbt_cuda)
kbt_compile(kbt_cuda sampler/cuda)
target_link_libraries(kbt_cuda PUBLIC kbt_cpp CUDA::cudart_static)
