# Cross-compiles for 64-bit Windows with clang-cl, and with no Windows SDK or C runtime.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_C_COMPILER clang-cl)
set(CMAKE_C_COMPILER_TARGET x86_64-pc-windows-msvc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_STANDARD_LIBRARIES "" CACHE STRING "")
set(CMAKE_MSVC_DEBUG_INFORMATION_FORMAT Embedded) # /Z7
set(CMAKE_C_FLAGS_INIT "/GS- /Zl")
set(CMAKE_C_FLAGS_DEBUG "/Od" CACHE STRING "")
set(CMAKE_MSVC_RUNTIME_LIBRARY "")
set(CMAKE_EXE_LINKER_FLAGS_INIT /manifest:no)
set(CMAKE_SHARED_LINKER_FLAGS_INIT /manifest:no)
find_program(CMAKE_AR llvm-lib REQUIRED)
find_program(CMAKE_RC_COMPILER llvm-rc REQUIRED)
