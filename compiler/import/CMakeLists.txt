rlx_library(rlxc_import
  SOURCES Checkpoint.cpp WeightFiles.cpp
  PUBLIC rlx_json
  PRIVATE rlx_tensors)
