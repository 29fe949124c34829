add_subdirectory(import)
add_subdirectory(import/text)
add_subdirectory(import/tokenizer)
add_subdirectory(interpreter)
