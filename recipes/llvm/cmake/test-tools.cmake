# Just enough of LLVM for FileCheck and its companions.

include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)
set(LLVM_TARGETS_TO_BUILD "" CACHE STRING "")
set(LLVM_INCLUDE_TOOLS OFF CACHE BOOL "")
