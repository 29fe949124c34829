rlx_library(rlxc_passes SOURCES
  ChooseEncodings.cpp
  FoldScales.cpp
  Fuse.cpp
  MergeKernels.cpp
  MergeMatmuls.cpp
  NarrowRows.cpp
  Pipeline.cpp
  RaiseSoftcap.cpp
)
rlx_use_hir(rlxc_passes)
