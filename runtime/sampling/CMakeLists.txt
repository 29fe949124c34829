rlx_library(rlx_sampling
  SOURCES Blocks.cpp Draw.cpp Penalties.cpp Sampler.cpp Scorer.cpp TopK.cpp
  PUBLIC rlx_support)
