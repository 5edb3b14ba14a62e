# The toolchain for Windows: Debian's MinGW, with the libraries of tools/windows/build-libraries.sh.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-win32)
get_filename_component(libraries "${CMAKE_CURRENT_LIST_DIR}/../build/windows/libraries" ABSOLUTE)
set(CMAKE_INCLUDE_PATH "${libraries}/include")
set(CMAKE_LIBRARY_PATH "${libraries}/lib")
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES "${libraries}/include")

# Windows 10 and later, whose Universal C Runtime has a printf() that knows C99.
set(CMAKE_C_FLAGS_INIT "-D_WIN32_WINNT=0x0A00 -D_UCRT -D__USE_MINGW_ANSI_STDIO=0")
set(link "-static \"-L${libraries}/lib\"")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${link}")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${link}")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${link} -Wl,--stack,8388608")
set(CMAKE_CROSSCOMPILING_EMULATOR "${CMAKE_CURRENT_LIST_DIR}/../tools/windows/wine.sh")
