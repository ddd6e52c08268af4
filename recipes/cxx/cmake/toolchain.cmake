# The CMake toolchain of every C and C++ build here: clang, lld and ccache.
# It reads two variables from the step's environment:
#   TARGET  the GNU triple to build for
#   OPT     the optimisation level: 0, 1, 2, 3 or s

string(REGEX MATCH "^[^-]+" target_processor "$ENV{TARGET}")
if(NOT target_processor STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${target_processor})
endif()

set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
set(CMAKE_LINKER_TYPE LLD)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")

# Symbols are much of an unoptimised program, and every runner would download them.
set(CMAKE_EXE_LINKER_FLAGS_INIT -s)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -s)

foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET $ENV{TARGET})
  # Nobody reads the warnings of other projects' code, and finding them takes time.
  set(CMAKE_${language}_FLAGS_RELEASE "-O$ENV{OPT} -DNDEBUG -w" CACHE STRING "")
  # A time stamp would make each precompiled header, and all that uses it, a miss in ccache.
  set(CMAKE_${language}_FLAGS_INIT "-Xclang -fno-pch-timestamp")
  set(CMAKE_${language}_COMPILER_LAUNCHER
    env CCACHE_CONFIGPATH=${CMAKE_CURRENT_LIST_DIR}/ccache.conf ccache)
endforeach()

# Precompiles the headers in the file `header` once, for all the listed targets.
# Parsing the same headers again and again is most of an unoptimised build.
function(share_precompiled_header header first)
  target_precompile_headers(${first} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${header}>")
  foreach(target ${ARGN})
    target_precompile_headers(${target} REUSE_FROM ${first})
  endforeach()
endfunction()
