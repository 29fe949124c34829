rlx_library(rlx_generation
  SOURCES Chat.cpp Constraint.cpp Denoiser.cpp Drafter.cpp Generator.cpp Model.cpp PrefixCache.cpp
          PromptFeeder.cpp Reply.cpp Scheduler.cpp Session.cpp Submission.cpp
          TextCodec.cpp TextSettings.cpp Thinking.cpp ToolCalls.cpp
  PUBLIC rlx_core rlx_json_schema rlx_media rlx_sampling
  PRIVATE rlx_chat rlx_json rlx_text)
