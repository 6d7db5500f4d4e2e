# libweft, and weft_internal: the same objects as an archive, so that tests reach what the library hides.
set(WEFT_LAYERS core ops parallel strategy formats runtime api)
list(TRANSFORM WEFT_LAYERS APPEND "/*.c" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
set(vector_sources ${sources})
list(FILTER vector_sources INCLUDE REGEX "_simd\\.c$")
set(avx2_sources ${sources})
list(FILTER avx2_sources INCLUDE REGEX "_avx2\\.c$")
list(FILTER sources EXCLUDE REGEX "_(simd|avx2)\\.c$")

file(GLOB_RECURSE schemas CONFIGURE_DEPENDS formats/*.proto)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
foreach(schema ${schemas})
    get_filename_component(folder ${schema} DIRECTORY)
    get_filename_component(name ${schema} NAME_WE)
    set(generated ${PROJECT_BINARY_DIR}/generated/${name}.pb-c)
    add_custom_command(OUTPUT ${generated}.c ${generated}.h DEPENDS ${schema}
                       COMMAND ${PROTOC_C} --proto_path=${folder} --c_out=${PROJECT_BINARY_DIR}/generated ${schema})
    set_source_files_properties(${generated}.c PROPERTIES COMPILE_OPTIONS -w)
    list(APPEND generated_sources ${generated}.c)
endforeach()
add_custom_target(weft_generated DEPENDS ${generated_sources})

add_library(weft_objects OBJECT ${sources} ${generated_sources})
add_dependencies(weft_objects weft_generated)
target_link_libraries(weft_objects PRIVATE weft_dependencies)
set_source_files_properties(core/dtype.c PROPERTIES COMPILE_OPTIONS -O3) # Its loops are left to the vectoriser.
# A stage's eight chains of dependent instructions overlap only if they are interleaved.
set_source_files_properties(ops/kernels/sweep/stages_simd.c PROPERTIES
                            COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS -falign-loops=64) # Worth 1% on Zen 3.
set(WEFT_OBJECTS $<TARGET_OBJECTS:weft_objects>)

string(REGEX MATCH "x86_64|AMD64" WEFT_X86 ${CMAKE_SYSTEM_PROCESSOR})

function(weft_add_instruction_set name)
    add_library(weft_${name} OBJECT ${vector_sources} ${${name}_sources})
    target_link_libraries(weft_${name} PRIVATE weft_dependencies)
    target_compile_definitions(weft_${name} PRIVATE INSTRUCTION_SET=${name})
    # Clang warns of a loop that it leaves rolled, as where a helper is given a count that is no constant.
    target_compile_options(weft_${name} PRIVATE -ffp-contract=fast $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed> ${ARGN})
    # Instrumenting the kernels takes much of a build's time. They read no files, and one copy shows their faults.
    if(WEFT_FUZZ OR (WEFT_SANITIZE AND WEFT_X86 AND NOT name STREQUAL avx2))
        target_compile_options(weft_${name} PRIVATE -fno-sanitize=all -g0)
    endif()
    set(WEFT_OBJECTS ${WEFT_OBJECTS} $<TARGET_OBJECTS:weft_${name}> PARENT_SCOPE)
endfunction()

weft_add_instruction_set(baseline)
if(WEFT_X86)
    weft_add_instruction_set(avx2 -mavx2 -mfma -mtune=haswell)
    weft_add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mtune=icelake-server)
endif()

add_library(weft SHARED ${WEFT_OBJECTS})
add_library(weft::weft ALIAS weft)
target_link_libraries(weft PRIVATE weft_dependencies)
target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api/include>)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_library(weft_internal STATIC EXCLUDE_FROM_ALL ${WEFT_OBJECTS})
target_link_libraries(weft_internal PUBLIC weft_dependencies)
