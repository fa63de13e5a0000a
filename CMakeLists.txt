# The CPU back end's library. The CUDA kernels ship as PTX: see scripts/generate.py.
cmake_minimum_required(VERSION 3.18)
project(preflight_cpu C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -fno-math-errno -fno-trapping-math)
find_package(Threads REQUIRED)

add_library(preflight_cpu SHARED native/cpu/library.c native/cpu/pool.c)
target_link_libraries(preflight_cpu PRIVATE Threads::Threads m)

# The kernels are compiled once for each instruction set; library.c picks one at run time.
function(add_kernels isa)
  add_library(kernels_${isa} OBJECT native/cpu/kernels.c)
  target_compile_definitions(kernels_${isa} PRIVATE PF_KERNEL_TABLE=pf_kernels_${isa})
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  target_sources(preflight_cpu PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()
