# For CMAKE_PROJECT_INCLUDE: switches a project to the drop-in with no change to its files.
include("${CMAKE_CURRENT_LIST_DIR}/Typemerge.cmake")
typemerge_use_linker()
