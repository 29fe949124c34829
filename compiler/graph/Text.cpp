// A model as text. docs/own-models.md lists the attributes of its module.

#include "compiler/graph/Graph.h"
#include "runtime/support/Fail.h"
#include "runtime/support/File.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace rlxc::graph {
namespace {

/// MLIR's parser recurses into brackets. A graph needs 4 levels.
constexpr int kMaxNesting = 64;

/// Calls `visit` with the name and place of each attribute of the module.
void forEachField(std::string &architecture, hir::Interface &interface, const auto &visit) {
  visit("hir.architecture", architecture);
  visit("hir.context", interface.context);
  visit("hir.diffusion", interface.diffusion);
  visit("hir.encoder", interface.encoder);
  visit("hir.given_token", interface.givenToken);
  visit("hir.output", interface.output);
}

void forEachField(hir::EncoderInterface &encoder, const auto &visit) {
  visit("channels_last", encoder.channelsLast);
  visit("class_row", encoder.classRow);
  visit("height", encoder.height);
  visit("patch", encoder.patch);
  visit("pool", encoder.pool);
  visit("pooled", encoder.pooled);
  visit("width", encoder.width);
}

/// Each leaves out a field that is empty.
struct FieldWriter {
  Builder &builder;
  NamedAttrList &fields;

  void operator()(StringRef name, const std::string &text) const {
    if (!text.empty())
      fields.set(name, builder.getStringAttr(text));
  }
  void operator()(StringRef name, int64_t number) const {
    if (number != 0)
      fields.set(name, builder.getI64IntegerAttr(number));
  }
  void operator()(StringRef name, bool flag) const {
    if (flag)
      fields.set(name, builder.getUnitAttr());
  }
  void operator()(StringRef name, std::optional<hir::EncoderInterface> encoder) const {
    if (!encoder)
      return;
    NamedAttrList inner;
    forEachField(*encoder, FieldWriter{builder, inner});
    fields.set(name, inner.getDictionary(builder.getContext()));
  }
};

class FieldReader {
public:
  FieldReader(DictionaryAttr fields, const std::string &place) : fields_(fields), place_(place) {}

  /// `list` calls its argument with each field. Any other attribute is an error.
  void readAll(const auto &list) {
    SmallVector<StringRef> known;
    list([&](StringRef name, auto &field) {
      known.push_back(name);
      if (const Attribute value = fields_.get(name))
        read(name, value, field);
    });
    for (const NamedAttribute field : fields_)
      if (!llvm::is_contained(known, field.getName().strref()) && field.getName() != "sym_name")
        rlx::fail("{}: unknown attribute {}. Use any of: {}", place_, field.getName().str(),
                  llvm::join(known, ", "));
  }

private:
  void require(bool condition, StringRef name, std::string_view what) const {
    if (!condition)
      rlx::fail("{}: {} must be {}", place_, name.str(), what);
  }

  void read(StringRef name, Attribute value, std::string &text) const {
    require(isa<StringAttr>(value), name, "a string");
    text = cast<StringAttr>(value).str();
  }
  void read(StringRef name, Attribute value, int64_t &number) const {
    const auto integer = dyn_cast<IntegerAttr>(value);
    require(integer && integer.getType().isSignlessInteger(64), name, "an integer");
    number = integer.getInt();
  }
  void read(StringRef name, Attribute value, bool &flag) const {
    require(isa<UnitAttr, BoolAttr>(value), name, "true, false or without a value");
    flag = isa<UnitAttr>(value) || cast<BoolAttr>(value).getValue();
  }
  void read(StringRef name, Attribute value, std::optional<hir::EncoderInterface> &encoder) const {
    require(isa<DictionaryAttr>(value), name, "a dictionary");
    FieldReader(cast<DictionaryAttr>(value), place_).readAll([&](const auto &visit) {
      forEachField(encoder.emplace(), visit);
    });
  }

  DictionaryAttr fields_;
  const std::string &place_;
};

std::string placeOf(Location location, const std::string &fallback) {
  const auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place || place.getLine() == 0)
    return fallback;
  return fmt::format("{}:{}:{}", place.getFilename().str(), place.getLine(), place.getColumn());
}

void checkNesting(StringRef text, const std::string &name) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at)
        at += text[at] == '\\';
    } else if (text.substr(at).starts_with("->")) {
      ++at;
    } else if (StringRef(")]}>").contains(text[at])) {
      depth = std::max(depth - 1, 0);
    } else if (StringRef("([{<").contains(text[at]) && ++depth > kMaxNesting) {
      rlx::fail("{}:{}: brackets nest more than {} deep", name, text.substr(0, at).count('\n') + 1,
                kMaxNesting);
    }
  }
}

} // namespace

void diagnose(MLIRContext &context, const std::string &name, function_ref<LogicalResult()> work) {
  std::string problem;
  context.printOpOnDiagnostic(false);
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (problem.empty())
      problem = placeOf(diagnostic.getLocation(), name) + ": " + diagnostic.str();
  });
  if (failed(work()))
    throw rlx::Error(problem);
}

std::string print(const models::Model &model) {
  ModuleOp module = *model.module;
  Builder builder(module.getContext());
  NamedAttrList fields;
  std::string architecture = model.architecture;
  hir::Interface interface = model.interface;
  forEachField(architecture, interface, FieldWriter{builder, fields});
  module->setDiscardableAttrs(fields.getDictionary(module.getContext()));
  std::string text;
  llvm::raw_string_ostream(text) << module << "\n";
  return text;
}

models::Model read(MLIRContext &context, const std::filesystem::path &path) {
  const std::string name = path.string();
  const std::string file = rlx::readFile(path);
  StringRef text = file;
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\0'))
    rlx::fail("{} is not UTF-8 text. Give a graph such as --emit hir writes.", name);
  checkNesting(text, name);

  context.loadDialect<hir::HirDialect, func::FuncDialect>();
  models::Model model{.architecture = "custom"};
  diagnose(context, name, [&] {
    const ParserConfig config(&context, /*verifyAfterParse=*/false);
    model.module = parseSourceString<ModuleOp>(text, config, name);
    return success(static_cast<bool>(model.module));
  });
  const std::string place = placeOf(model.module->getLoc(), name);
  FieldReader((*model.module)->getAttrDictionary(), place).readAll([&](const auto &visit) {
    forEachField(model.architecture, model.interface, visit);
  });
  return model;
}

} // namespace rlxc::graph
