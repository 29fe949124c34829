#pragma once

#include "runtime/schema/Language.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <charconv>
#include <optional>
#include <set>

namespace rlx::schema {

/// Schemas that a value must all be valid under.
using AllOf = std::vector<const OrderedJson *>;

/// Bits. A number is an integer or a fraction.
enum Type {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kString = 16,
  kArray = 32,
  kObject = 64
};

/// Answers what a schema's keywords say. All but cases() take one of the cases that it gives.
class SchemaReader {
public:
  SchemaReader(const OrderedJson &root, Budget &budget) : root_(root), budget_(budget) {}

  [[noreturn]] void refuse(const OrderedJson &schema, std::string_view keyword,
                           std::string_view why) const {
    fail("\"{}\" at #{} {}", keyword, pathTo(root_, schema).value_or(""), why);
  }

  /// The ways to be valid, with $ref, allOf, anyOf and oneOf multiplied out.
  std::vector<AllOf> cases(const AllOf &schemas, int depth = 0) {
    std::vector<AllOf> result(1);
    for (const OrderedJson *schema : schemas)
      result = product(result, casesOf(*schema, depth));
    return result;
  }

  /// Calls `visit(value, schema)` for each use of a keyword.
  template <class Visit> static void each(const AllOf &all, const char *keyword, Visit visit) {
    for (const OrderedJson *schema : all)
      if (const auto found = schema->find(keyword); found != schema->end())
        visit(*found, *schema);
  }

  static int typeOf(const OrderedJson &value) {
    if (value.is_number())
      return std::trunc(value.get<double>()) == value.get<double>() ? kInteger : kFraction;
    return value.is_null()      ? kNull
           : value.is_boolean() ? kBoolean
           : value.is_string()  ? kString
           : value.is_array()   ? kArray
                                : kObject;
  }

  int types(const AllOf &all) const {
    static const std::map<OrderedJson, int> kNames = {
        {"null", kNull},       {"boolean", kBoolean},
        {"integer", kInteger}, {"number", kInteger | kFraction},
        {"string", kString},   {"array", kArray},
        {"object", kObject}};
    int result = 2 * kObject - 1;
    each(all, "type", [&](const OrderedJson &names, const OrderedJson &schema) {
      int listed = 0;
      for (const OrderedJson &name : names.is_array() ? names : OrderedJson::array({names})) {
        if (!kNames.contains(name))
          refuse(schema, "type", fmt::format("has {:.50}, which is no type", name.dump()));
        listed |= kNames.at(name);
      }
      result &= listed;
    });
    return result;
  }

  /// Those that enum and const leave, if either is used.
  std::optional<AllOf> values(const AllOf &all) {
    std::optional<AllOf> result;
    const auto keep = [&](const AllOf &listed) {
      if (!result)
        result = listed;
      else
        std::erase_if(*result, [&](const OrderedJson *value) { return !isAmong(*value, listed); });
    };
    each(all, "const", [&](const OrderedJson &value, const auto &) { keep({&value}); });
    each(all, "enum", [&](const OrderedJson &list, const auto &) { keep(itemsOf(list)); });
    return result;
  }

  /// The tightest of the bounds on a length, as least and most.
  std::pair<size_t, size_t> counts(const AllOf &all, const char *lower, const char *upper) const {
    size_t least = 0;
    size_t most = SIZE_MAX;
    const auto read = [&](const OrderedJson &value, const OrderedJson &schema, const char *key) {
      if (typeOf(value) != kInteger || value < 0)
        refuse(schema, key, "must be a whole number, and not negative");
      return static_cast<size_t>(std::min(value.get<double>(), 1e9));
    };
    each(all, lower,
         [&](auto &value, auto &in) { least = std::max(least, read(value, in, lower)); });
    each(all, upper,
         [&](auto &value, auto &in) { most = std::min({most, read(value, in, upper), kLongest}); });
    return {least, most};
  }

  /// The names that are declared or required, in order.
  std::vector<std::string> names(const AllOf &all) {
    std::vector<std::string> result;
    std::set<std::string> seen;
    const auto add = [&](const std::string &name) {
      budget_.spend(1);
      if (seen.insert(name).second)
        result.push_back(name);
    };
    each(all, "properties", [&](const OrderedJson &properties, const auto &) {
      for (const auto &entry : properties.get_ref<const OrderedJson::object_t &>())
        add(entry.first);
    });
    for (const std::string &name : required(all))
      add(name);
    return result;
  }

  std::vector<std::string> required(const AllOf &all) {
    std::vector<std::string> result;
    each(all, "required", [&](const OrderedJson &names, const OrderedJson &schema) {
      budget_.spend(names.size());
      for (const OrderedJson &name : names) {
        if (!name.is_string())
          refuse(schema, "required", "must list strings");
        result.push_back(name);
      }
    });
    return result;
  }

  /// Without a name, for a property that none of the schemas declares.
  AllOf property(const AllOf &all, const std::string *name) {
    AllOf result;
    for (const OrderedJson *schema : all) {
      const auto declared = schema->find("properties");
      budget_.spend(declared == schema->end() ? 1 : declared->size() / 32);
      if (name && declared != schema->end() && declared->contains(*name))
        result.push_back(&(*declared)[*name]);
      else if (schema->contains("additionalProperties"))
        result.push_back(&(*schema)["additionalProperties"]);
    }
    return result;
  }

  /// The schemas of an array's item, and whether one of them is for this place alone.
  static std::pair<AllOf, bool> item(const AllOf &all, size_t index) {
    std::pair<AllOf, bool> result;
    for (const OrderedJson *schema : all) {
      const bool isDraft7 = schema->contains("items") && (*schema)["items"].is_array();
      const auto first = schema->find(isDraft7 ? "items" : "prefixItems");
      const auto rest = schema->find(isDraft7 ? "additionalItems" : "items");
      const bool isFirst = first != schema->end() && index < first->size();
      if (isFirst || rest != schema->end())
        result.first.push_back(isFirst ? &(*first)[index] : &*rest);
      result.second |= isFirst;
    }
    return result;
  }

private:
  static constexpr size_t kMostCases = 1024;
  /// A greater bound on a length is enforced as this one.
  static constexpr size_t kLongest = 65536;

  static std::optional<std::string> pathTo(const OrderedJson &from, const OrderedJson &target) {
    if (&from == &target)
      return "";
    if (from.is_structured())
      for (const auto &entry : from.items())
        if (const auto rest = pathTo(entry.value(), target))
          return "/" + entry.key() + *rest;
    return std::nullopt;
  }

  AllOf itemsOf(const OrderedJson &list) {
    budget_.spend(list.size());
    AllOf items;
    for (const OrderedJson &item : list)
      items.push_back(&item);
    return items;
  }

  bool isAmong(const OrderedJson &value, const AllOf &list) {
    budget_.spend(1 + list.size() / 16);
    // The order of an object's keys does not count.
    return std::ranges::any_of(list, [&](const OrderedJson *other) {
      return value.is_structured() ? Json::parse(value.dump()) == Json::parse(other->dump())
                                   : value == *other;
    });
  }

  static void checkCount(size_t cases) {
    if (cases > kMostCases)
      fail("a value has more than the limit of {} alternatives", kMostCases);
  }

  std::vector<AllOf> product(const std::vector<AllOf> &left, const std::vector<AllOf> &right) {
    checkCount(left.size() * right.size());
    std::vector<AllOf> result;
    for (const AllOf &first : left)
      for (const AllOf &second : right) {
        budget_.spend(1 + first.size() + second.size());
        AllOf &both = result.emplace_back(first);
        for (const OrderedJson *schema : second)
          if (std::ranges::find(first, schema) == first.end())
            both.push_back(schema);
      }
    return result;
  }

  void checkKeywords(const OrderedJson &schema) {
    static const std::set<std::string_view> kNotEnforced = {"$dynamicRef",
                                                            "$recursiveRef",
                                                            "contains",
                                                            "dependencies",
                                                            "dependentRequired",
                                                            "dependentSchemas",
                                                            "if",
                                                            "maxProperties",
                                                            "minProperties",
                                                            "not",
                                                            "patternProperties",
                                                            "propertyNames",
                                                            "unevaluatedItems",
                                                            "unevaluatedProperties",
                                                            "uniqueItems"};
    // With these values they ask for nothing, and `"not": {}` allows nothing.
    static const OrderedJson kHarmless = OrderedJson::parse(
        R"({"uniqueItems": false, "minProperties": 0, "propertyNames": {"type": "string"}, "not": {}})");
    constexpr int kNumber = kInteger | kFraction;
    static const std::map<std::string_view, int> kShapes = {{"$ref", kString},
                                                            {"allOf", kArray},
                                                            {"anyOf", kArray},
                                                            {"enum", kArray},
                                                            {"exclusiveMaximum", kNumber},
                                                            {"exclusiveMinimum", kNumber},
                                                            {"format", kString},
                                                            {"maximum", kNumber},
                                                            {"minimum", kNumber},
                                                            {"multipleOf", kNumber},
                                                            {"oneOf", kArray},
                                                            {"pattern", kString},
                                                            {"prefixItems", kArray},
                                                            {"properties", kObject},
                                                            {"required", kArray}};
    budget_.spend(1 + schema.size());
    for (const auto &[key, value] : schema.get_ref<const OrderedJson::object_t &>()) {
      if (kNotEnforced.contains(key) && !(kHarmless.contains(key) && kHarmless[key] == value))
        refuse(schema, key, "cannot be enforced. Remove it, and check the reply for it yourself.");
      if (const auto shape = kShapes.find(key);
          shape != kShapes.end() && !(shape->second & typeOf(value)))
        refuse(schema, key, fmt::format("must not be of the type {}", value.type_name()));
    }
  }

  const OrderedJson &target(const OrderedJson &schema) const {
    const std::string reference = schema["$ref"];
    std::string pointer;
    for (size_t at = 1; at < reference.size(); ++at) {
      uint8_t byte = reference[at];
      if (byte == '%' && at + 2 < reference.size()) {
        std::from_chars(&reference[at + 1], &reference[at + 3], byte, 16);
        at += 2;
      }
      pointer += byte;
    }
    const std::string why =
        fmt::format("is \"{:.100}\", which is no place in this schema", reference);
    if (!reference.starts_with('#'))
      refuse(schema, "$ref", why);
    try {
      return root_.at(OrderedJson::json_pointer(pointer));
    } catch (const OrderedJson::exception &) {
      refuse(schema, "$ref", why);
    }
  }

  std::vector<AllOf> casesOf(const OrderedJson &schema, int depth) {
    if (schema.is_boolean())
      return std::vector<AllOf>(schema.get<bool>());
    if (!schema.is_object())
      fail("#{} must be an object, true or false", pathTo(root_, schema).value_or(""));
    if (depth > 64)
      fail("\"$ref\" and the alternatives at #{} go round in a circle, or past the limit of 64 "
           "steps",
           pathTo(root_, schema).value_or(""));
    checkKeywords(schema);
    if (schema.contains("not"))
      return {};
    std::vector<AllOf> result = {{&schema}};
    if (schema.contains("$ref"))
      result = product(result, casesOf(target(schema), depth + 1));
    if (schema.contains("allOf"))
      result = product(result, cases(itemsOf(schema["allOf"]), depth + 1));
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      const auto branches = schema.find(keyword);
      if (branches == schema.end())
        continue;
      std::vector<AllOf> any;
      for (const OrderedJson &branch : *branches) {
        const std::vector<AllOf> more = product(result, casesOf(branch, depth + 1));
        if (keyword == "oneOf" && !areApart(any, more, depth))
          refuse(
              schema, keyword,
              "has branches that may overlap. Use anyOf, or tell them apart by their type or by a "
              "required property's const.");
        any.insert(any.end(), more.begin(), more.end());
        checkCount(any.size());
      }
      result = std::move(any);
    }
    return result;
  }

  bool areApart(const std::vector<AllOf> &left, const std::vector<AllOf> &right, int depth,
                bool byProperties = true) {
    for (const AllOf &first : left)
      for (const AllOf &second : right)
        if (!areApart(first, second, depth, byProperties))
          return false;
    return true;
  }

  /// True only if no value is valid under both.
  bool areApart(const AllOf &first, const AllOf &second, int depth, bool byProperties) {
    const AllOf both = product({first}, {second})[0];
    const int shared = types(both);
    if (const std::optional<AllOf> listed = values(both))
      return std::ranges::none_of(*listed, [&](auto *value) { return shared & typeOf(*value); });
    if (shared != kObject || !byProperties)
      return shared == 0;
    std::vector<std::string> names = required(both);
    // A tag is tried first, as the other properties may lead back to this very oneOf.
    std::ranges::partition(
        names, [&](const std::string &name) { return values(property(both, &name)).has_value(); });
    return std::ranges::any_of(names, [&](const std::string &name) {
      return areApart(cases(property(first, &name), depth + 1),
                      cases(property(second, &name), depth + 1), depth + 1, false);
    });
  }

  const OrderedJson &root_;
  Budget &budget_;
};

} // namespace rlx::schema
