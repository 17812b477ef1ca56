# Cross-compiles for 64-bit Windows with the LLVM tools that are on the PATH.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER clang-cl)
set(CMAKE_C_COMPILER_TARGET x86_64-pc-windows-msvc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
find_program(CMAKE_AR llvm-lib REQUIRED)
find_program(CMAKE_RC_COMPILER llvm-rc REQUIRED)
find_program(CMAKE_LINKER lld-link REQUIRED)

# These checks call into the C runtime.
set(CMAKE_C_FLAGS_INIT "/GS- /Zl")
set(CMAKE_C_FLAGS_DEBUG "/Od" CACHE STRING "")
