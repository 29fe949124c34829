rlx_library(rlxc_import
  SOURCES Checkpoint.cpp CheckpointFiles.cpp ElementTypes.cpp StoredTensor.cpp
          gguf/GgufFile.cpp gguf/GgufKeys.cpp gguf/GgufModel.cpp gguf/GgufNames.cpp
  PUBLIC rlx_json
  PRIVATE rlx_tensors)

add_subdirectory(hub)
