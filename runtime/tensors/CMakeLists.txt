rlx_library(rlx_tensors
  SOURCES Safetensors.cpp
  PUBLIC rlx_support
  PRIVATE rlx_json)
