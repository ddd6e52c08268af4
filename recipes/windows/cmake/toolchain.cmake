# The toolchain of recipes/cxx, for Windows. Its programs need no DLL but Windows' own.

include(/in/cxx/toolchain.cmake)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-s -static -Wl,--no-insert-timestamp")
# GCC built this C++ library, and keeps a thread's variables in its own way.
string(APPEND CMAKE_CXX_FLAGS_INIT " -femulated-tls")
