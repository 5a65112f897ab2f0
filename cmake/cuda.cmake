# Looks for nvcc and the headers of cuDNN and NCCL, declares TENSORLITE_WITH_CUDA, and with that on
# enables the language and defines tensorlite::cudart.

set(found OFF)
if(NOT DEFINED TENSORLITE_WITH_CUDA OR TENSORLITE_WITH_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
  find_path(TENSORLITE_CUDNN_DIR cudnn_adv.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_path(TENSORLITE_NCCL_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(TENSORLITE_CUDART_LIBRARY cudart_static HINTS ${CUDAToolkit_LIBRARY_DIR})
  mark_as_advanced(TENSORLITE_CUDNN_DIR TENSORLITE_NCCL_DIR TENSORLITE_CUDART_LIBRARY)
  if(CUDAToolkit_NVCC_EXECUTABLE AND TENSORLITE_CUDNN_DIR AND TENSORLITE_NCCL_DIR
     AND TENSORLITE_CUDART_LIBRARY)
    set(found ON)
  endif()
endif()
option(TENSORLITE_WITH_CUDA "Build the CUDA back end" ${found})

if(TENSORLITE_WITH_CUDA)
  if(NOT found)
    message(FATAL_ERROR "TENSORLITE_WITH_CUDA is on, but the CUDA toolkit (12.8 or later), cuDNN 9 "
      "or NCCL was not found. Install them, or configure with -DTENSORLITE_WITH_CUDA=OFF.")
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Later GPUs compile sm_90's intermediate code when they first run it.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "The GPUs to compile for")
  endif()
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  enable_language(CUDA)
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake knows the flag from 3.25.2 on.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  endif()
  add_library(tensorlite::cudart INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tensorlite::cudart INTERFACE ${TENSORLITE_CUDART_LIBRARY} ${CMAKE_DL_LIBS} rt)
endif()
