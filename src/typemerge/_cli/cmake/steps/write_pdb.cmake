# Writes PDB for IMAGE, from the map and the list of inputs that the linker left at STEM.
cmake_policy(VERSION 3.25)

# Each line is a quoted path, some behind the option that brought it in. For MinGW, a DLL may be among them.
file(READ "${STEM}.inputs" inputs)
string(REGEX REPLACE "\"/(defaultlib|wholearchive):" "\"" inputs "${inputs}")
string(REGEX REPLACE "\"[^\"\n]*\\.[dD][lL][lL]\"" "" inputs "${inputs}")
file(WRITE "${STEM}.rsp" "${inputs}")
execute_process(COMMAND "${TYPEMERGE}" link "@${STEM}.rsp" --image "${IMAGE}" --map "${STEM}.map" --stamp -o "${PDB}"
                COMMAND_ERROR_IS_FATAL ANY)

# CMake cannot name a target's PDB as an output. As a dependency, it is still written again if it is deleted.
string(REGEX REPLACE "[ #]" "\\\\\\0" done "${STEM}.done")
string(REGEX REPLACE "[ #]" "\\\\\\0" pdb "${PDB}")
file(WRITE "${STEM}.d" "${done}: ${pdb}\n")
file(TOUCH "${STEM}.done")
