add_subdirectory(import)
add_subdirectory(interpreter)
add_subdirectory(codegen)
