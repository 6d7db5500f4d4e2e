cmake_minimum_required(VERSION 3.18)
project(weft VERSION 0.1.0 DESCRIPTION "Auto-parallel training across MPI ranks" LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" WEFT_TOP_LEVEL)
option(WEFT_TESTS "Build the tests and benchmarks" ${WEFT_TOP_LEVEL})
option(WEFT_INSTALL "Have `cmake --install` install Weft" ${WEFT_TOP_LEVEL})
option(WEFT_STRICT "Treat warnings as errors" OFF)
option(WEFT_SANITIZE "Build with ASan and UBSan" OFF)
option(WEFT_FUZZ "Build the libFuzzer targets too, with Clang, ASan and UBSan" OFF)

if(WEFT_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
elseif(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O2) # A parent project that chose no kind of build still wants fast kernels.
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
include(cmake/Command.cmake)
if(WEFT_INSTALL)
    include(cmake/Install.cmake)
endif()

if(WEFT_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
