rlx_library(rlx_capi
  SOURCES CApi.cpp
  PRIVATE rlx_generation)
set_property(SOURCE CApi.cpp PROPERTY COMPILE_DEFINITIONS RLX_VERSION="${PROJECT_VERSION}")
