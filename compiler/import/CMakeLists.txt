rlx_library(rlxc_import
  SOURCES Checkpoint.cpp CheckpointFiles.cpp
  PUBLIC rlx_json
  PRIVATE rlx_tensors)

add_subdirectory(hub)
