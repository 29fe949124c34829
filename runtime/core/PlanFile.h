#pragma once

#include "rlx/Plan.h"
#include "runtime/core/Plan_generated.h"
#include "runtime/support/File.h"

namespace rlx {

/// A mapped plan whose description is intact, and whose offsets all lie within their bounds.
class PlanFile {
public:
  explicit PlanFile(const std::filesystem::path &path);

  const std::string &name() const { return name_; }
  const fb::Plan &description() const { return *description_; }
  /// The description, and then those of its towers.
  std::vector<const fb::Plan *> graphs() const;
  const std::byte *data() const { return mapping_.data(); }
  PlanInfo info() const;

  /// A section's bytes, once they are seen to match their hash. `what` names it in an error.
  Bytes checked(const fb::Section &section, std::string_view what) const;
  void checkAllSections() const;

private:
  void readDescription();
  void checkBounds(const fb::Plan &plan) const;
  void checkBounds(const fb::Plan &plan, const fb::Variant &variant) const;
  void adviseKernel() const;
  void require(bool condition, std::string_view problem) const;

  std::string name_;
  Mapping mapping_;
  const fb::Plan *description_ = nullptr;
};

} // namespace rlx
