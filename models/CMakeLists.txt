rlx_library(rlxc_models
  SOURCES Blocks.cpp Builder.cpp Config.cpp Decoder.cpp Families.cpp Gemma.cpp Gemma4.cpp
          Llada2.cpp Llama.cpp Models.cpp Rope.cpp
          towers/Gemma4Audio.cpp towers/Gemma4Vision.cpp towers/Llama4.cpp towers/Parts.cpp
          towers/Siglip.cpp towers/Transformer.cpp towers/Vit.cpp
  PUBLIC rlx_json)
rlx_use_hir(rlxc_models)
set_source_files_properties(Config.cpp Rope.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
