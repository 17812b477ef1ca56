# Two static libraries, a DLL and an executable. docs/builds.md says how to configure it in each of the three ways.
cmake_minimum_required(VERSION 3.25)
project(example C)

set(PDB_BY "linker" CACHE STRING "linker: whatever CMAKE_LINKER is; step: typemerge link; packs: typemerge pack first")
set(CMAKE_MSVC_DEBUG_INFORMATION_FORMAT Embedded) # /Z7
if(NOT PDB_BY STREQUAL "linker")
  find_program(TYPEMERGE typemerge REQUIRED)
endif()

# The example has no C runtime, so that it builds wherever clang does.
set(CMAKE_C_STANDARD_LIBRARIES "")
add_link_options(/nodefaultlib /manifest:no)

add_library(geometry STATIC geometry.c)
add_library(counting STATIC counting.c)
add_library(plugin_objects OBJECT plugin.c)
add_library(app_objects OBJECT app.c)
add_library(plugin SHARED $<TARGET_OBJECTS:plugin_objects>)
add_executable(app $<TARGET_OBJECTS:app_objects>)
target_link_options(plugin PRIVATE /noentry)
target_link_options(app PRIVATE /entry:start /subsystem:console)
target_link_libraries(app PRIVATE plugin)

# Gives `library` a packed twin, packed_<library>, which is made again only when the library changes.
function(add_pack library)
  set(folder ${CMAKE_BINARY_DIR}/packs/${library})
  add_custom_command(
    OUTPUT ${folder}/objs.rsp ${folder}/${library}.lib ${folder}/${library}-types.pdb
    COMMAND ${TYPEMERGE} pack $<TARGET_FILE:${library}> -o ${folder} --pdb ${library}-types.pdb --depfile ${folder}.d
    DEPENDS ${library}
    DEPFILE ${folder}.d
    COMMENT "Packing ${library}"
    VERBATIM)
  add_custom_target(pack_${library} DEPENDS ${folder}/objs.rsp)
  add_library(packed_${library} STATIC IMPORTED)
  set_target_properties(packed_${library} PROPERTIES IMPORTED_LOCATION ${folder}/${library}.lib)
  add_dependencies(packed_${library} pack_${library})
endfunction()

# Links `target` with a map and no PDB, and writes the PDB in a step that nothing else has to wait for.
function(add_pdb_step target)
  set(stem ${CMAKE_BINARY_DIR}/${target})
  target_link_options(${target} PRIVATE /debug:none /opt:noref,noicf /map:${stem}.map)
  add_custom_command(
    OUTPUT ${stem}.pdb
    COMMAND ${TYPEMERGE} link $<TARGET_OBJECTS:${target}_objects> ${ARGN} -o ${stem}.pdb
            --image $<TARGET_FILE:${target}> --map ${stem}.map --stamp --depfile ${stem}.pdb.d
    DEPENDS ${target}
    DEPFILE ${stem}.pdb.d
    COMMENT "Writing ${target}.pdb"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${target}_pdb ALL DEPENDS ${stem}.pdb)
endfunction()

if(PDB_BY STREQUAL "packs")
  add_pack(geometry)
  add_pack(counting)
  target_link_libraries(plugin PRIVATE packed_geometry)
  target_link_libraries(app PRIVATE packed_counting)
else()
  target_link_libraries(plugin PRIVATE geometry)
  target_link_libraries(app PRIVATE counting)
endif()

if(PDB_BY STREQUAL "step")
  add_pdb_step(plugin $<TARGET_FILE:geometry>)
  add_pdb_step(app $<TARGET_FILE:counting>)
endif()
