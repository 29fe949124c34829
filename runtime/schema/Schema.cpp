#include "runtime/schema/Schema.h"

#include "runtime/schema/SchemaReader.h"

#include <strings.h>

namespace rlx::schema {
namespace {

constexpr size_t kMostSchemaBytes = 1'000'000;
constexpr Node kEnd = Grammar::kEnd;
constexpr const char *kIntegerPattern = R"(0|-?[1-9]\d*)";
constexpr const char *kDecimalPattern = R"(-?(0|[1-9]\d*)(\.\d+)?)";
constexpr const char *kBareKeyPattern = R"([\w$-]+)";

/// A number's shortest digits, without an exponent.
std::string numeral(const OrderedJson &number) {
  if (number.is_number_integer())
    return number.dump();
  char text[400];
  return {text,
          std::to_chars(text, std::end(text), number.get<double>(), std::chars_format::fixed).ptr};
}

class Compiler {
public:
  Compiler(Grammar &grammar, const OrderedJson &root, const Notation &notation)
      : grammar_(grammar), budget_(grammar.budget), reader_(root, budget_),
        isJson_(notation.quote.empty()), quote_(isJson_ ? "\"" : notation.quote),
        escapes_(isJson_ ? Grammar::Escapes::Json : Grammar::Escapes::None) {}

  Node compile(const AllOf &root) {
    const Node start = ruleFor(root);
    while (!pending_.empty()) {
      const AllOf schemas = std::move(pending_.back());
      pending_.pop_back();
      for (const AllOf &all : reader_.cases(schemas))
        addCase(rules_[schemas], all);
    }
    return start;
  }

private:
  /// The rule is filled in later, so that recursion in a schema is none here.
  Node ruleFor(const AllOf &schemas) {
    Node &rule = rules_[schemas];
    if (rule == kEnd) {
      rule = grammar_.add();
      pending_.push_back(schemas);
    }
    return rule;
  }

  /// Nothing, a space, or a line end with some indentation.
  Node space(Node from) {
    const Node to = grammar_.skip(from);
    return isJson_ ? grammar_.call(from, grammar_.rule(R"( |\n( {0,32}|\t{1,8}))"), to) : to;
  }
  Node mark(Node from, std::string_view text) { return space(grammar_.bytes(from, text)); }
  Node quoted(Node from, Node rule) {
    return grammar_.bytes(grammar_.call(grammar_.bytes(from, quote_), rule), quote_);
  }
  Language matching(const std::string &pattern) {
    return Language::search("^(" + pattern + ")$", budget_);
  }

  std::string spell(const std::string &text) const {
    return isJson_ ? OrderedJson(text).dump() : quote_ + text + quote_;
  }
  Node key(Node from, const std::string &name) {
    const bool isBare = !isJson_ && matching(kBareKeyPattern).contains(name);
    return mark(from, (isBare ? name : spell(name)) + ":");
  }

  Node literal(Node from, const OrderedJson &value) {
    if (!value.is_structured())
      return grammar_.bytes(from, value.is_string() ? spell(value) : value.dump());
    from = grammar_.bytes(from, value.is_array() ? "[" : "{");
    for (auto at = value.begin(); at != value.end(); ++at) {
      from = at == value.begin() ? space(from) : mark(from, ",");
      from = literal(value.is_array() ? from : key(from, at.key()), *at);
    }
    return grammar_.bytes(space(from), value.is_array() ? "]" : "}");
  }

  void addCase(Node rule, const AllOf &all) {
    const int types = reader_.types(all);
    if (const std::optional<AllOf> values = reader_.values(all))
      return addValues(rule, all, types, *values);
    if (types & kNull)
      grammar_.bytes(rule, "null", kEnd);
    if (types & kBoolean)
      grammar_.call(rule, grammar_.rule("true|false"), kEnd);
    if (types & kInteger)
      grammar_.call(rule, numberRule(all, types & kFraction), kEnd);
    if (types & kString)
      grammar_.skip(quoted(rule, stringRule(all)), kEnd);
    if (types & kArray)
      addArray(rule, all);
    if (types & kObject)
      addObject(rule, all);
  }

  void addValues(Node rule, const AllOf &all, int types, const AllOf &values) {
    const std::optional<Language> strings = patterns(all);
    const auto [least, most] = reader_.counts(all, "minLength", "maxLength");
    const std::optional<Language> numbers = numberBounds(all, false);
    for (const OrderedJson *value : values) {
      bool isValid = types & SchemaReader::typeOf(*value);
      if (value->is_string()) {
        const auto &text = value->get_ref<const std::string &>();
        const size_t length =
            std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
        isValid &= least <= length && length <= most && (!strings || strings->contains(text));
      } else if (value->is_number()) {
        isValid &= !numbers || numbers->contains(numeral(*value));
      } else if (value->is_structured()) {
        for (const char *keyword : {"properties", "additionalProperties", "required", "items",
                                    "prefixItems", "minItems", "maxItems"})
          SchemaReader::each(all, keyword, [&](const auto &, const OrderedJson &schema) {
            reader_.refuse(
                schema, keyword,
                "cannot be enforced beside an enum or const that holds an object or array");
          });
      }
      if (isValid)
        grammar_.skip(literal(rule, *value), kEnd);
    }
  }

  void narrow(std::optional<Language> &language, const Language &other) {
    language = language ? language->intersect(other, budget_) : other;
  }

  std::optional<Language> numberBounds(const AllOf &all, bool fractions) {
    std::optional<Language> result;
    for (const std::string keyword : {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})
      SchemaReader::each(all, keyword.c_str(), [&](const OrderedJson &bound, const auto &) {
        const bool orEqual = !keyword.starts_with("exclusive");
        narrow(result,
               Language::beyond(numeral(bound), keyword.ends_with("inimum"), orEqual, budget_));
        // With more digits, a reader could round the number to the bound itself.
        if (fractions && !orEqual)
          narrow(result, matching(R"(-?[\d.]{1,16})"));
      });
    SchemaReader::each(
        all, "multipleOf", [&](const OrderedJson &factor, const OrderedJson &schema) {
          if (SchemaReader::typeOf(factor) != kInteger || factor < 1 || factor > 10000)
            reader_.refuse(schema, "multipleOf",
                           "can be enforced only for whole numbers from 1 to 10000");
          narrow(result, Language::multiplesOf(factor, budget_));
        });
    return result;
  }

  Node numberRule(const AllOf &all, bool fractions) {
    const std::string plain = fractions ? kDecimalPattern : kIntegerPattern;
    if (const std::optional<Language> bounds = numberBounds(all, fractions))
      return grammar_.rule(bounds->intersect(matching(plain), budget_));
    // The exponent stays within what a double holds.
    return grammar_.rule(fractions ? plain + R"(([eE](-\d{1,3}|\+?[0-2]?\d{1,2}))?)" : plain);
  }

  std::optional<Language> patterns(const AllOf &all) {
    std::optional<Language> result;
    SchemaReader::each(all, "pattern", [&](const OrderedJson &pattern, const OrderedJson &schema) {
      try {
        narrow(result, Language::search(pattern.get<std::string>(), budget_));
      } catch (const Error &error) {
        reader_.refuse(schema, "pattern", fmt::format("is refused: {}", error.what()));
      }
    });
    if (!(reader_.types(all) & kString))
      return result;
    SchemaReader::each(all, "format", [&](const OrderedJson &format, const OrderedJson &schema) {
      const std::string pattern = patternOfFormat(format.get<std::string>());
      if (!pattern.empty())
        narrow(result, Language::search(pattern, budget_));
      else if (!schema.contains("pattern")) // Which zod gives with each format of its own.
        reader_.refuse(
            schema, "format",
            fmt::format("is {:.50}, which cannot be enforced. Remove it, or add a pattern.",
                        format.dump()));
    });
    return result;
  }

  Node stringRule(const AllOf &all) {
    const auto [least, most] = reader_.counts(all, "minLength", "maxLength");
    const std::optional<Language> language = patterns(all);
    if (!language)
      return grammar_.characters(least, most, escapes_);
    return grammar_.rule(language->intersect(Language::ofLength(least, most, budget_), budget_),
                         escapes_);
  }

  void addArray(Node rule, const AllOf &all) {
    const auto [least, most] = reader_.counts(all, "minItems", "maxItems");
    const Node close = grammar_.add();
    grammar_.bytes(space(close), "]", kEnd);
    const Node comma = grammar_.add();
    grammar_.skip(mark(comma, ","), kEnd);
    Node at = grammar_.bytes(rule, "[");
    for (size_t count = 0;; ++count) {
      if (count >= least)
        grammar_.skip(at, close);
      if (count == most)
        return;
      const auto [schemas, isOwn] = SchemaReader::item(all, count);
      const bool loops = count >= std::max<size_t>(least, 1) && !isOwn && most == SIZE_MAX;
      const Node before = count == 0 ? space(at) : grammar_.call(at, comma);
      at = grammar_.call(before, ruleFor(schemas), loops ? at : Grammar::kNew);
      if (loops)
        return;
    }
  }

  /// Of a property that is not among `names`.
  Node otherKey(Node from, const std::vector<std::string> &names) {
    if (isJson_ && names.empty())
      return quoted(from, grammar_.characters(0, SIZE_MAX, escapes_));
    const Language others = Language::anyOf(names).complement(budget_);
    if (isJson_)
      return quoted(from, grammar_.rule(others, escapes_));
    return grammar_.call(from, grammar_.rule(others.intersect(matching(kBareKeyPattern), budget_)));
  }

  void addObject(Node rule, const AllOf &all) {
    std::vector<std::string> names = reader_.names(all);
    if (!isJson_)
      std::ranges::sort(names,
                        [](auto &a, auto &b) { return strcasecmp(a.c_str(), b.c_str()) < 0; });
    const std::vector<std::string> listed = reader_.required(all);
    const std::set<std::string> required(listed.begin(), listed.end());
    // `next` is where any of the properties that are still to come may start, and `done` is where
    // the object may close if none of those is required.
    const Node open = grammar_.bytes(rule, "{");
    Node done = grammar_.skip(open);
    Node next = space(open);
    const auto follow = [&](Node value, bool isRequired) {
      const Node later = grammar_.skip(mark(value, ","));
      const Node end = grammar_.skip(value);
      if (!isRequired) {
        grammar_.skip(next, later);
        grammar_.skip(done, end);
      }
      next = later;
      done = end;
    };
    for (const std::string &name : names)
      follow(grammar_.call(key(next, name), ruleFor(reader_.property(all, &name))),
             required.contains(name));
    if (const AllOf rest = reader_.property(all, nullptr); !reader_.cases(rest).empty()) {
      const Node value = grammar_.call(mark(otherKey(next, names), ":"), ruleFor(rest));
      grammar_.skip(mark(value, ","), next);
      grammar_.skip(value, done);
    }
    grammar_.bytes(space(done), "}", kEnd);
  }

  Grammar &grammar_;
  Budget &budget_;
  SchemaReader reader_;
  bool isJson_;
  std::string quote_;
  Grammar::Escapes escapes_;
  std::map<AllOf, Node> rules_;
  std::vector<AllOf> pending_;
};

} // namespace

Node compileSchema(Grammar &grammar, std::string_view text, std::string_view name,
                   const Notation &notation) {
  if (text.size() > kMostSchemaBytes)
    fail("{} is past the limit of {}", name, formatBytes(kMostSchemaBytes));
  const auto root = parseJson<OrderedJson>(text, name);
  const OrderedJson object = {{"type", "object"}};
  try {
    return Compiler(grammar, root, notation)
        .compile(notation.onlyObjects ? AllOf{&root, &object} : AllOf{&root});
  } catch (const Error &error) {
    fail("{}: {}", name, error.what());
  }
}

} // namespace rlx::schema
