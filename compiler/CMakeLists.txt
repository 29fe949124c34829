add_subdirectory(import)
add_subdirectory(import/image)
add_subdirectory(import/audio)
add_subdirectory(import/settings)
add_subdirectory(import/text)
add_subdirectory(import/tokenizer)
add_subdirectory(interpreter)

# Packing touches every weight, so unlike the rest of the compiler it is fully optimised.
rlx_library(rlxc_pack
  SOURCES weights/IntegerFormat.cpp weights/Pack.cpp weights/Quantize.cpp
  PUBLIC rlxc_hir rlx_support)

rlx_library(rlxc_backend
  SOURCES codegen/Ir.cpp codegen/Math.cpp codegen/Pointwise.cpp
          codegen/cpu/AttentionSchedule.cpp codegen/cpu/Backend.cpp codegen/cpu/FloatProduct.cpp
          codegen/cpu/Instructions.cpp codegen/cpu/IntegerInput.cpp codegen/cpu/IntegerProduct.cpp
          codegen/cpu/Kernel.cpp codegen/cpu/Link.cpp codegen/cpu/Lower.cpp codegen/cpu/Machine.cpp
          codegen/cpu/MatmulSchedule.cpp codegen/cpu/Product.cpp codegen/cpu/Region.cpp
          codegen/cpu/Panels.cpp codegen/cpu/RowSchedule.cpp codegen/cpu/ScreenSchedule.cpp
          codegen/cpu/ExpertSchedule.cpp codegen/cpu/RowOps.cpp codegen/cpu/Routing.cpp
          plan/GraphImage.cpp plan/Memory.cpp plan/PlanWriter.cpp plan/Work.cpp
          weights/Layout.cpp weights/WeightImage.cpp
          weights/Screen.cpp
  PUBLIC rlx_core
  PRIVATE rlxc_interpreter rlxc_pack ${LLVM_LIBRARY_DIR}/liblldELF.a
          ${LLVM_LIBRARY_DIR}/liblldCommon.a LLVM z zstd)
rlx_use_hir(rlxc_backend)
set_source_files_properties(plan/GraphImage.cpp PROPERTIES
  COMPILE_DEFINITIONS RLX_VERSION="${PROJECT_VERSION}")

rlx_library(rlxc_compiler
  SOURCES Compiler.cpp graph/Check.cpp graph/Text.cpp
  PRIVATE rlxc_audio_assets rlxc_backend rlxc_image_assets rlxc_import rlxc_models rlxc_passes
          rlxc_text_assets)
rlx_use_hir(rlxc_compiler)
