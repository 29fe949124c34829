"""The tokenizer against `tokenizers`, on generated tokenizers and texts."""

import json
import random
import subprocess
import unicodedata
from pathlib import Path

import pytest
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import ByteLevel

ATOMS = [
    *"aaabbcdeeSTst'     \n\n\t\r0123.,<>_-/",
    *"éßİΣ你好世こ안ﬁⅧ²٣▁🦙\x00\x1c\x85\xa0\u180e\u200d\u2028\u3000\u3001",
    *["e\u0301", "\u0323", "\u0338", "\u1100\u1161", "\u11a8", "\u11a7", "'S", "'ll", "   ", "the"],
]
ADDED = ["<s>", "</s>", "<|end|>", "<|e", "ab", "abc", "\n\n", "▁▁", "É", "你好", " x", "[T]"]
PATTERNS = [
    r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+",
    r"'(?i:[st]|ll)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}|\s*[\r\n]|\s+",
    r"[\p{Lu}\p{M}]*\p{Ll}+|\p{Han}+|[\u3040-\u309f]|\d{,2}\.",
    r"^a|b$|\S\z",
    r"a*",
]
BEHAVIORS = ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}


def replace(old, new, kind="String"):
    return {"type": "Replace", "pattern": {kind: old}, "content": new}


def sequence(key, parts):
    return {"type": "Sequence", key: parts} if parts else None


def coin(rng, chance=0.5):
    return rng.random() < chance


def make_text(rng):
    atoms = rng.sample(ATOMS, rng.choice([3, 10, len(ATOMS)])) + rng.sample(ADDED, 2)
    return "".join(rng.choices(atoms, k=rng.choice([1, 3, 12, 80])))


def make_split(rng):
    pattern = {"Regex": rng.choice(PATTERNS)} if coin(rng, 0.7) else {"String": rng.choice(" a▁")}
    behavior = rng.choice(BEHAVIORS)
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": coin(rng, 0.3)}


def make_stages(rng, byte_level):
    """A normalizer, a pre-tokenizer and a decoder."""
    others = [{"type": name} for name in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase")]
    others.append(replace(" {2,}", " ", "Regex"))
    normalizers = rng.sample(others, rng.choice([0, 0, 1, 2]))
    splits = [make_split(rng), make_split(rng), {"type": "Digits", "individual_digits": coin(rng)}]
    splits = rng.sample(splits, rng.choice([0, 1, 2]))
    if byte_level:
        splits.append({**BYTE_LEVEL, "add_prefix_space": coin(rng, 0.3), "use_regex": coin(rng)})
        return normalizers, splits, [BYTE_LEVEL]

    decoders = [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if coin(rng):
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    if coin(rng):
        scheme = rng.choice(["always", "never"] if normalizers else ["first"])
        options = {"replacement": "▁", "prepend_scheme": scheme, "split": coin(rng)}
        splits.append({"type": "Metaspace", **options})
    else:
        if coin(rng, 0.3):
            normalizers.append({"type": "Strip", "strip_left": coin(rng), "strip_right": coin(rng)})
        if coin(rng):
            normalizers.append({"type": "Prepend", "prepend": "▁"})
        normalizers.append(replace(" ", "▁"))
    return normalizers, splits, decoders if coin(rng, 0.9) else []


def make_model(rng, byte_level):
    """Merges that apply to the texts, in orders and with gaps that no trainer would give."""
    letters = ByteLevel.alphabet() if byte_level else set("".join(ATOMS + ADDED))
    tokens = ["<unk>", *(letter for letter in sorted(letters) if coin(rng, 0.95))]
    if not byte_level:
        tokens += [f"<0x{byte:02X}>" for byte in range(256) if coin(rng, 0.98)]
    vocab = {token: index for index, token in enumerate(tokens)}
    to_bytes = ByteLevel(add_prefix_space=False, use_regex=False)
    merges = [["<unk>", "a"]] if "a" in vocab else []
    vocab["<unk>a"] = len(vocab)
    for _ in range(60):
        text = make_text(rng)
        word = list(to_bytes.pre_tokenize_str(text)[0][0] if byte_level else text.replace(" ", "▁"))
        for _ in range(min(len(word) - 1, 12)):
            at = rng.randrange(len(word) - 1)
            left, right = word[at : at + 2]
            if left in vocab and right in vocab:
                merges.append([left, right])
                vocab.setdefault(left + right, len(vocab))
                word[at : at + 2] = [left + right]
    if coin(rng):
        rng.shuffle(merges)
    return {
        "type": "BPE",
        "vocab": vocab,
        "merges": merges if coin(rng) else [" ".join(merge) for merge in merges],
        "unk_token": "<unk>" if coin(rng, 0.7) else None,
        **{flag: coin(rng) for flag in ("fuse_unk", "byte_fallback", "ignore_merges")},
    }


def make_added(rng, content):
    flags = {flag: coin(rng, 0.25) for flag in ("single_word", "lstrip", "rstrip", "normalized")}
    if content[0].isspace() or content[0] == "▁":
        # `tokenizers` can panic on these, or match nothing once they are normalized.
        flags.update(lstrip=False, normalized=False)
    return {"id": 0, "content": content, "special": coin(rng), **flags}


def make_tokenizer(rng, byte_level):
    normalizers, splits, decoders = make_stages(rng, byte_level)
    text = {"Sequence": {"id": "A", "type_id": 0}}
    mark = {"SpecialToken": {"id": "mark", "type_id": 0}}
    template = {
        "type": "TemplateProcessing",
        "single": rng.choice([[mark, text], [text, mark], [mark, text, mark]]),
        "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {"mark": {"id": "mark", "ids": [0, 0], "tokens": ["<unk>", "<unk>"]}},
    }
    return {
        "version": "1.0",
        "added_tokens": [make_added(rng, content) for content in rng.sample(ADDED, 7)],
        "normalizer": sequence("normalizers", normalizers),
        "pre_tokenizer": sequence("pretokenizers", splits),
        "post_processor": rng.choice(
            [None, template, sequence("processors", [BYTE_LEVEL, template])]
        ),
        "decoder": sequence("decoders", decoders),
        "model": make_model(rng, byte_level),
    }


@pytest.fixture
def drive(build_dir: Path, tmp_path: Path):
    def run(spec, lines=()):
        path = tmp_path / "tokenizer.json"
        path.write_text(spec if isinstance(spec, str) else json.dumps(spec), encoding="utf-8")
        command = [build_dir / "tests/bin/tokenizer-driver", path]
        requests = "".join(f"{line}\n" for line in lines)
        return subprocess.run(command, input=requests, capture_output=True, text=True, check=False)

    return run


def compare(drive, spec, texts):
    reference = Tokenizer.from_str(json.dumps(spec))
    expected = [reference.encode(text).ids for text in texts]
    requests = [f"e {text.encode().hex()}" for text in texts]
    done = drive(spec, requests + ["d " + " ".join(map(str, ids)) for ids in expected])
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    encoded, decoded = lines[: len(texts)], lines[len(texts) :]
    for text, ids, got_ids, got_text in zip(texts, expected, encoded, decoded, strict=True):
        assert [int(word) for word in got_ids.split()] == ids, repr(text)
        wanted = reference.decode(ids, skip_special_tokens=False)
        assert bytes.fromhex(got_text).decode() == wanted, repr(text)


@pytest.mark.parametrize("byte_level", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_matches_tokenizers(drive, seed, byte_level):
    rng = random.Random(seed * 2 + byte_level)
    compare(drive, make_tokenizer(rng, byte_level), ["", *(make_text(rng) for _ in range(150))])


def plain_bytes(**stages):
    vocab = {letter: index for index, letter in enumerate(sorted(ByteLevel.alphabet()))}
    model = {"type": "BPE", "vocab": vocab, "merges": []}
    return {"version": "1.0", "pre_tokenizer": BYTE_LEVEL, "model": model, **stages}


@pytest.mark.parametrize("name", ["NFC", "NFD", "NFKC", "NFKD", "Lowercase"])
def test_normalizes_long_established_characters(drive, name):
    # Later characters differ between the versions of Unicode that libraries are built with.
    old = unicodedata.ucd_3_2_0
    characters = [c for c in map(chr, range(0x3400)) if old.category(c) != "Cn"]
    marks = [c for c in characters if old.combining(c)]
    rng = random.Random(0)
    texts = [c + "".join(rng.choices(marks, k=rng.randrange(4))) for c in characters]
    texts = ["".join(texts[at : at + 50]) for at in range(0, len(texts), 50)]
    compare(drive, plain_bytes(normalizer={"type": name}, decoder=BYTE_LEVEL), texts)


def split_on(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("model", {"type": "Unigram"}, "Unigram"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("model", {"merges": [["a", "b"]]}, "needs the token 'ab'"),
        ("model", {"merges": ["a b c"]}, "'a b c'"),
        ("model", {"vocab": {"a": 0, "b": 0}}, "same id"),
        ("model", {"vocab": {"a": 2**40}}, "below 2000000"),
        ("model", {"vocab": {"a": 0}, "unk_token": "<unk>"}, "unknown token '<unk>'"),
        ("model", {"vocab": {}}, "vocabulary is empty"),
        ("model", {"vocab": []}, '"model" is malformed'),
        ("normalizer", {"type": "Precompiled"}, "Precompiled"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("pre_tokenizer", split_on(r"\h+"), r"'\h'"),
        ("pre_tokenizer", split_on(r"[a-z&&b]"), "'&&'"),
        ("pre_tokenizer", split_on(r"(a"), "(a is not valid"),
        ("pre_tokenizer", sequence("pretokenizers", [BYTE_LEVEL, split_on("a")]), "after Byte"),
        ("post_processor", {"type": "BertProcessing"}, "BertProcessing"),
        ("decoder", {"type": "WordPiece"}, "WordPiece"),
    ],
)
def test_names_what_it_refuses(drive, key, change, message):
    spec = plain_bytes()
    done = drive({**spec, key: {**spec.get(key, {}), **change}})
    assert done.returncode == 1
    assert "tokenizer.json" in done.stderr
    assert message in done.stderr


def test_reads_a_file_with_a_bom_and_crlf(drive):
    text = json.dumps(plain_bytes(), indent=1)
    clean = drive(text, ["e 6162"]).stdout
    assert len(clean.split()) == 2
    assert drive("\ufeff" + text.replace("\n", "\r\n"), ["e 6162"]).stdout == clean
