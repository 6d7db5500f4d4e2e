# The `weft` command, which sees only the library's public headers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS launch/*.c)
add_executable(weft_command ${sources})
add_executable(weft::command ALIAS weft_command)
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft EXPORT_NAME command)
target_include_directories(weft_command PRIVATE launch)
target_link_libraries(weft_command PRIVATE weft PkgConfig::JANSSON m)

# Gives the command a string with the text of all files that match the pattern, in the order of their names.
function(weft_embed name pattern)
    file(GLOB inputs CONFIGURE_DEPENDS ${pattern})
    set(output ${PROJECT_BINARY_DIR}/generated/${name}.c)
    set(script ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
    add_custom_command(OUTPUT ${output} DEPENDS ${inputs} ${script} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DINPUTS=${inputs}" -DOUTPUT=${output} -P ${script})
    target_sources(weft_command PRIVATE ${output})
endfunction()

weft_embed(PAGE_MARKUP launch/page/*.html)
weft_embed(PAGE_STYLE launch/page/*.css)
weft_embed(PAGE_SCRIPT launch/page/*.js)
