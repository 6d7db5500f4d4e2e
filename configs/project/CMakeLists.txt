# A separate project that uses Weft: an installed one, or with -DWEFT_URL=... one that it fetches and builds.
cmake_minimum_required(VERSION 3.18)
project(trainer LANGUAGES C)

if(WEFT_URL)
    include(FetchContent)
    FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_URL} GIT_TAG main)
    FetchContent_MakeAvailable(weft)
else()
    find_package(weft 0.1 REQUIRED)
endif()

add_executable(trainer trainer.c)
target_link_libraries(trainer PRIVATE weft::weft)
