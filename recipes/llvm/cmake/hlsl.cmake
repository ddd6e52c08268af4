# clang as an HLSL compiler, for Vulkan and Direct3D, with assertions.

include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)
set(LLVM_ENABLE_PROJECTS clang CACHE STRING "")
set(LLVM_TARGETS_TO_BUILD SPIRV CACHE STRING "")
set(LLVM_EXPERIMENTAL_TARGETS_TO_BUILD DirectX CACHE STRING "")
set(LLVM_DEFAULT_TARGET_TRIPLE $ENV{TARGET} CACHE STRING "")
set(LLVM_ENABLE_ASSERTIONS ON CACHE BOOL "")
set(CLANG_ENABLE_HLSL ON CACHE BOOL "")
set(CLANG_ENABLE_STATIC_ANALYZER OFF CACHE BOOL "")
set(CLANG_ENABLE_OBJC_REWRITER OFF CACHE BOOL "")

# Without plugins, the linker keeps only the code that clang itself reaches.
set(CLANG_PLUGIN_SUPPORT OFF CACHE BOOL "")
set(LLVM_ENABLE_PLUGINS OFF CACHE BOOL "")
# The back ends would otherwise differ in this from the libraries whose precompiled header they use.
set(CMAKE_CXX_VISIBILITY_PRESET default CACHE STRING "")
