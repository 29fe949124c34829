#include "runtime/video/VideoSampling.h"

#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

namespace rlx {

std::string VideoSampling::pack() const { return Json{{"frame_count", frameCount}}.dump(); }

VideoSampling VideoSampling::unpack(std::string_view bytes, std::string_view name) {
  const std::string what = fmt::format("the video sampling of {}", name);
  try {
    return {parseJson(bytes, what).at("frame_count").get<int>()};
  } catch (const Json::exception &error) {
    fail("{} is damaged ({}). Compile it again.", what, error.what());
  }
}

} // namespace rlx
