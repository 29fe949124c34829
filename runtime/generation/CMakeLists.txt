rlx_library(rlx_generation
  SOURCES Chat.cpp Denoiser.cpp Drafter.cpp Model.cpp PromptFeeder.cpp Reply.cpp Session.cpp
          TextCodec.cpp TextSettings.cpp Thinking.cpp
  PUBLIC rlx_core rlx_media rlx_sampling
  PRIVATE rlx_chat rlx_json rlx_text)
