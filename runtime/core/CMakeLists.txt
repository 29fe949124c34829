rlx_schema(rlx_plan_schema Plan.fbs)

rlx_library(rlx_core
  SOURCES CodeLibrary.cpp Encode.cpp Executor.cpp ExpertBank.cpp ExpertOffload.cpp ExpertPolicy.cpp
          Forward.cpp HeadScreen.cpp Host.cpp KvCache.cpp Observation.cpp Plan.cpp PlanFile.cpp
          Sequence.cpp Network.cpp StreamTuner.cpp ThreadPool.cpp
  PUBLIC rlx_support rlx_plan_schema Threads::Threads ${CMAKE_DL_LIBS})
