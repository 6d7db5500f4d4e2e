# Run as a script: writes OUTPUT, a C file that defines the string NAME with the text of the files in INPUTS.
foreach(input ${INPUTS})
    file(READ ${input} digits HEX)
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${digits}")
    string(APPEND text "    ${characters}\n")
endforeach()
file(WRITE ${OUTPUT} "extern const char ${NAME}[];\nconst char ${NAME}[] = {\n${text}    0};\n")
