# The initial CMake cache: DXC's own, less its tests and what needs its git history.

foreach(option
    HLSL_INCLUDE_TESTS SPIRV_BUILD_TESTS LLVM_INCLUDE_TESTS CLANG_INCLUDE_TESTS
    LLVM_APPEND_VC_REV HLSL_SUPPORT_QUERY_GIT_COMMIT_INFO SPIRV_WERROR LLVM_ENABLE_WARNINGS)
  set(${option} OFF CACHE BOOL "")
endforeach()
set(HLSL_ENABLE_FIXED_VER ON CACHE BOOL "")
set(HLSL_DISABLE_SOURCE_GENERATION ON CACHE BOOL "")

# This copy of DXC has neither its submodules nor the script that guesses the triple.
set(DXC_SPIRV_TOOLS_DIR /in/spirv-tools CACHE STRING "")
set(DXC_SPIRV_HEADERS_DIR /in/spirv-headers CACHE STRING "")
set(DIRECTX_HEADER_INCLUDE_DIR /in/directx-headers/include CACHE STRING "")
set(LLVM_INFERRED_HOST_TRIPLE $ENV{TARGET} CACHE STRING "")

# Thin archives name their objects, and do not copy them.
foreach(language C CXX)
  set(CMAKE_${language}_ARCHIVE_CREATE "<CMAKE_AR> qcsT <TARGET> <OBJECTS>" CACHE STRING "")
  set(CMAKE_${language}_ARCHIVE_FINISH "" CACHE STRING "")
endforeach()

set(CMAKE_PROJECT_LLVM_INCLUDE ${CMAKE_CURRENT_LIST_DIR}/precompile.cmake CACHE STRING "")

include(/in/dxc/cmake/caches/PredefinedParams.cmake)
