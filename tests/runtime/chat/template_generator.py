"""Seeded random Jinja templates and requests. Most are well typed, so that they render."""

import random
import re

STRINGS = ["", " ", "a", "ab", "A b-c", " pad\t", "a,b,,c", "x\ny\n\nz\r\n", "it's", 'say "hi"',
           "'\"\\", "Grüße", "你好 🦙", "\u00a0\x1f\x7f\u200b", "12", " -3 ", "2.5",
           "<end>"]  # fmt: skip
KEYS = ["a", "b", "B", "name", "é"]

# S, I, F, B, L, N, D, R and A stand for a string, an integer, a float, a boolean, a list of
# strings, a list of integers, a dict, a list of records and anything. Each has leaves, then rules.
GRAMMAR = {
    "S": (
        ["s", "t", "messages[0].content", "messages[-1]['role']", "bos_token", "'a' \"b\"",
         r"'\x41\u00e9\101\n'", "ns.s"],
        ["$S + $S", "$A ~ $A", "$S * k", "$S[$I:]", "$S[:$I]", "$S[$I:$I:$I]", "$S[::-1]",
         "$S.strip()", "$S.lstrip($S)", "$S.rstrip($S)", "$A | trim", "$S | trim($S)", "$S.upper()",
         "$S.lower()", "$S.title()", "$S.capitalize()", "$A | upper", "$A | lower", "$A | title",
         "$A | capitalize", "$S.replace($S, $S)", "$S | replace($S, $A, $I)", "$S.join($L)",
         "$L | join($S)", "$N | join", "$R | join('/', attribute='name')", "$A | string",
         "$A | tojson", "$A | tojson(indent=k)", "$A | tojson(ensure_ascii=true, sort_keys=true)",
         "$A | tojson(separators=(',', ':'))", "$S | indent", "$S | indent(k, true, $B)",
         "$S.removeprefix($S)", "$S.removesuffix($S)", "$S.center(k + 6)", "$S.ljust(4, '.')",
         "$S.rjust(5)", "'%s=%r %d%%' % ($A, $S, $I)", "'%05.1f' | format($F)",
         "'%(a)s' % {'a': $A}", "'{} {{{x}}} {!r}'.format($A, $S, x=$A)",
         "'{1:>4}|{0:.2f}'.format($F, $S)", "$S if $A else $S", "missing | default($S)",
         "$S | d($S, true)", "$S or $S", "$S | reverse", "$S | truncate(5, $B, '..', 0)",
         "$S | e | list | join", "wrap($A)", "wrap($A, right=$S)", "wrap(*[$A], **{'left': $S})"],
    ),
    "I": (
        ["0", "1", "2", "7", "-1", "-3", "k", "0x1F", "1_0", "ns.i"],
        ["$I + $I", "$I - $I * $I", "$I // $I", "$I % $I", "k ** 2 ** k", "-$I", "$I | abs",
         "$S | length", "$L | length", "$D | count", "$S | int", "$F | int", "$S | int(5)",
         "$S.find($S)", "$S.rfind($S)", "$S.count($S)", "$N | sum", "$N.count($I)",
         "$R | sum(attribute='n', start=$I)", "$B + $I"],
    ),
    "F": (
        ["0.5", "2.0", "1e16", "1.5e-5", "2.675", "f"],
        ["$I / $I", "$F * $I", "$F + $F", "$F // 0.75", "$F % -2", "$F | round(k)", "$S | float",
         "$F | round(1, 'ceil')", "$F | abs", "2 ** -k"],
    ),
    "B": (
        ["true", "False", "add_generation_prompt", "tools is none"],
        ["$A == $A", "$A != $A", "$I < $I <= $I", "$S >= $S", "$N > $N", "$F > $I", "not $A",
         "$B and $B or not $B", "$S in $S", "$A not in $L", "$S in $D", "$S in missing",
         "$S.startswith($S)", "$S.endswith(($S, $S))", "$S.isdigit()", "$S.isalpha()",
         "$S.isalnum()", "$S.isspace()", "$S is lower", "$S is upper", "$I is odd", "$I is even",
         "$I is divisibleby 3", "$I is in $N", "$I is ge($I)", "$A is sameas true",
         *(f"$A is {test}" for test in ["defined", "undefined", "not none", "string", "mapping",
           "boolean", "integer", "float", "number", "iterable", "sequence", "true", "false"])],
    ),
    "L": (
        ["words", "[]"],
        ["[$S, $S,]", "$L + $L", "$L[$I:$I]", "$L[::$I]", "$S.split()", "$S.split($S)",
         "$S.split(none, $I)", "$S.rsplit(',', $I)", "$S.rsplit(maxsplit=1)", "$S.splitlines($B)",
         "$S.partition($S) | list", "$S.rpartition('b') | list", "$S | list", "$D.keys() | list",
         "$L | sort", "$L | sort(true, true)", "$L | unique | list", "$L | reverse | list",
         "$L | map('upper') | list", "$L | map('replace', 'a', $S) | list", "$L | select | list",
         "$L | reject('equalto', $S) | list", "$R | map(attribute='name') | list"],
    ),
    "N": (
        ["numbers", "[3, 1, 2]"],
        ["range(k) | list", "range($I, 9, $I) | list", "range(k, 5) | list", "$N * k", "$N + [$I]",
         "$N | select('>', $I) | list", "$L | map('length') | list"],
    ),
    "D": (
        ["d", "{}", "messages[0]"],
        ["{$S: $A, 'z': {'y': [$A]}}", "dict($D, a=$A)", "$D.copy()"],
    ),
    "R": (
        ["records"],
        ["$R | selectattr('n', 'odd') | list", "$R | rejectattr('name') | list",
         "$R | selectattr('extra.0', 'defined') | list", "$R | sort(attribute='n')",
         "$R | unique(attribute='name') | list"],
    ),
    "A": (
        ["none", "missing", "x", "y", "any", "d.a", "d['name']"],
        ["$S", "$S", "$I", "$F", "$B", "$L", "$N", "$D", "$R", "$L[$I]", "$S[$I]", "$D[$S]",
         "$D.get($S)", "$D.get($S, $A)", "$L | first", "$S | last", "$N | max", "$L | min",
         "$R | max(attribute='n')", "($A,)", "($A, $A)", "$D | dictsort", "$D | items | list",
         "$D.values() | list", "$A and $A", "$A if $B", "$N | batch(2, 0) | list", "$A + $A",
         "$R | map(attribute='other', default=$I) | list", "$A.name", "$A | length"],
    ),
}  # fmt: skip

# "[[ ]]" is a tag, which gets random white space control. @ is a body, and & the body of a loop.
STATEMENTS = [
    "[[if $A]]@[[endif]]",
    "[[if $B]]@[[elif $B]]@[[else]]@[[endif]]",
    "[[for x in $L]]&[[endfor]]",
    "[[for x in $N if x != ns.i]]&[[else]]@[[endfor]]",
    "[[for x, y in $D.items()]]&[[endfor]]",
    "[[for x in [[1, [2]], 3] recursive]]{{ loop.depth }}"
    "{{ loop(x) if x is iterable else x }}[[endfor]]",
    "[[set x = $A]]",
    "[[set x, y = $A, $A]]",
    "[[set ns.i = $I]]",
    "[[set ns.s = ns.s + $S]]",
    "[[set y]]@[[endset]]",
    "[[set y | trim | upper]]@[[endset]]",
    "[[filter lower]]@[[endfilter]]",
    "[[with x = $A, y = x]]@[[endwith]]",
    "[[generation]]@[[endgeneration]]",
    "[[macro show(x, y=x)]]@[[endmacro]]{{ show($A) }}",
    "[[call(x) twice($A)]]@[[endcall]]",
    "[[raw]] {{ x }}\n  [[endraw]]",
]
LOOP_STATEMENTS = [
    "[[if $B]][[break]][[endif]]",
    "[[if $B]][[continue]][[endif]]",
    "{{ loop.index, loop.index0, loop.first }}",
    "{{ loop.last, loop.length, loop.revindex, loop.revindex0 }}",
    "{{ loop.previtem }}{{ loop.nextitem }}",
    "{{ loop.cycle(1, 2) }}{{ loop.changed(x) }}",
]
PRELUDE = (
    "{% set ns = namespace(i=1, s='') %}{% set x, y = 0, 1 %}"
    "{% macro wrap(v, left='(', right=left) %}{{ left }}{{ v }}{{ right }}{% endmacro %}"
    "{% macro twice(v) %}{{ caller(v) }}{{ caller(none) }}{% endmacro %}"
)
DATA = ["", " ", "\n", "  \n  ", "\t", "a", "\r\n", "é \n\n", "\n\u00a0", " { } ", "b\n "]


class Generator:
    def __init__(self, seed: int):
        self.random = random.Random(seed)

    def expression(self, kind: str, depth: int) -> str:
        leaves, rules = GRAMMAR[kind]
        if depth > 0 and self.random.random() < 0.85:
            return f"({self.fill(self.random.choice(rules), depth - 1)})"
        if kind == "S" and self.random.random() < 0.6:
            return repr(self.random.choice(STRINGS))
        return self.random.choice(leaves)

    def fill(self, rule: str, depth: int) -> str:
        return re.sub(r"\$(\w)", lambda match: self.expression(match[1], depth), rule)

    def tag(self, opening: str, content: str, closing: str) -> str:
        signs = ["", "", "-", "+"]
        after = self.random.choice(signs[:3] if closing == "}}" or content == "raw" else signs)
        return f"{opening}{self.random.choice(signs)} {content} {after}{closing}"

    def statement(self, depth: int, in_loop: bool) -> str:
        roll = self.random.random()
        if roll < 0.08:
            return self.tag("{#", "a comment\n{{", "#}")
        if depth == 0 or roll < 0.35:
            return self.tag("{{", self.expression("A", 2), "}}")
        rule = self.random.choice(STATEMENTS + (LOOP_STATEMENTS * 2 if in_loop else []))

        def expand(match: re.Match) -> str:
            if match[0] in "@&":
                keeps_loop = in_loop and rule.startswith("[[if")
                return self.body(depth - 1, match[0] == "&" or keeps_loop)
            return (
                self.tag("{%", self.fill(match[1], 1), "%}") if match[1] else self.fill(match[0], 1)
            )

        return re.sub(r"\[\[([a-z].*?)\]\](?![,\]])|[@&]|\$\w", expand, rule)

    def body(self, depth: int, in_loop: bool = False) -> str:
        parts = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3))]
        return "".join(self.random.choice(DATA) + part for part in [*parts, ""])

    def json_value(self, depth: int) -> object:
        roll = self.random.random()
        if depth == 0 or roll < 0.5:
            return self.random.choice([None, True, False, 0, -12, 1.0, 1e-7, *STRINGS])
        if roll < 0.75:
            return [self.json_value(depth - 1) for _ in range(self.random.randrange(3))]
        return self.json_object(depth - 1)

    def json_object(self, depth: int) -> dict:
        keys = self.random.sample(KEYS, self.random.randrange(len(KEYS)))
        return {key: self.json_value(depth) for key in keys}

    def request(self) -> dict:
        pick, below = self.random.choice, self.random.randrange
        variables = {
            "s": pick(STRINGS),
            "t": pick(STRINGS) + pick(STRINGS),
            "k": below(4),
            "f": self.random.uniform(-100, 100),
            "words": self.random.choices(STRINGS, k=below(5)),
            "numbers": [below(-5, 9) for _ in range(below(5))],
            "records": [
                {"name": pick(STRINGS), "n": below(5), "extra": [1] * below(2)}
                for _ in range(below(4))
            ],
            "d": self.json_object(2),
            "any": self.json_value(3),
        }
        messages = [{"role": "user", "content": pick(STRINGS)}]
        return {"messages": messages, "chat_template_kwargs": variables}

    def expression_template(self) -> str:
        return PRELUDE + "{{ " + self.expression(self.random.choice(list(GRAMMAR)), 3) + " }}"

    def statement_template(self) -> str:
        return PRELUDE + self.body(3) + "{{ x }}{{ y }}{{ ns.s }}" + self.random.choice(DATA)
