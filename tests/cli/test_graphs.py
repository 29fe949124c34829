"""Models that users bring as text."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import DATA, Program, evaluate, isolated_env
from safetensors.numpy import load_file, save_file

EXAMPLE = (Path(__file__).parents[2] / "examples/network.mlir").read_text()
SHAPES = {"fc1.weight": (16, 4), "fc1.bias": (16,), "fc2.weight": (3, 16)}


def draw(path: Path, shapes: dict) -> dict:
    random = np.random.default_rng(1)
    tensors = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    save_file(tensors, path)
    return tensors


def graph(body: str, attributes: str = "") -> str:
    """Its body starts on line 5, after the input %x, and must make %y."""
    return f"""!t = tensor<?x4xf32>
module attributes {{{attributes}}} {{
  func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !t {{
    %x = hir.input %rows "x" -> !t
    {body}
    return %y : !t
  }}
}}"""


ATTENTION = """%c = hir.cache %rows, %x, %x : !t -> !hir.cache<1, 4, f32>
    %y = hir.attention %rows, %x, %c look_ahead : !t, !hir.cache<1, 4, f32>"""


@pytest.fixture(scope="module")
def network(build_dir, tmp_path_factory) -> Path:
    """The example, saved as Windows editors do, with its weights beside it."""
    folder = tmp_path_factory.mktemp("réseau à moi")
    draw(folder / "w.safetensors", SHAPES)
    (folder / "net.mlir").write_text(EXAMPLE, encoding="utf-8-sig", newline="\r\n")
    rlxc = Program(build_dir / "bin/rlxc", isolated_env(folder))
    rlxc("compile", "net.mlir", "--weights", "w.safetensors", "-o", "net.rlx", cwd=folder)
    return folder / "net.rlx"


@pytest.mark.parametrize("rows", [(0,), (1,), (512,), (1300,), (2, 5), ()])
def test_a_network_takes_any_number_of_rows_by_name(rlx, network, tmp_path, rows):
    given = draw(tmp_path / "in", {"prior": (*rows, 3), "features": (*rows, 4), "other": (1,)})
    w = load_file(network.with_name("w.safetensors"))
    hidden = np.maximum(given["features"] @ w["fc1.weight"].T + w["fc1.bias"], 0)
    got = evaluate(rlx, network, tmp_path / "in", tmp_path)
    assert list(got) == ["scores"] and got["scores"].shape == (*rows, 3)
    want = hidden @ w["fc2.weight"].T + given["prior"]
    np.testing.assert_allclose(got["scores"], want, atol=1e-5)


def test_other_commands_know_a_network(rlx, network):
    assert json.loads(rlx("inspect", network, "--json"))["network"] == {
        "inputs": [{"name": "features", "width": 4}, {"name": "prior", "width": 3}],
        "output": {"name": "scores", "width": 3},
        "max_rows": None,
    }
    assert "features, F32 [rows, 4]" in rlx("inspect", network)
    assert "rlx eval" in rlx.error("run", network, "--image", DATA / "siglip-photo/a.png")


@pytest.mark.parametrize(
    "features, words",
    [
        (None, "no tensor named features"),
        (np.zeros((2, 4)), "features is F64 [2, 4], but must be F32"),
        (np.zeros((4, 2), np.float32), "shape [rows, 4]"),
        (np.zeros((3, 4), np.float32), "prior has [2] rows, but features has [3]"),
        (np.float32([[0] * 4, [np.nan] * 4]), "row 1 of the input features"),
    ],
)
def test_bad_inputs_are_named(rlx, network, tmp_path, features, words):
    tensors = {} if features is None else {"features": features}
    save_file(tensors | {"prior": np.zeros((2, 3), np.float32)}, tmp_path / "in")
    assert words in rlx.error("eval", network, "-i", tmp_path / "in", "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_rows_that_see_each_other_are_one_sequence(rlxc, tmp_path):
    (tmp_path / "g.mlir").write_text(graph(ATTENTION, "hir.context = 700"))
    plan = tmp_path / "g.rlx"
    rlxc("compile", tmp_path / "g.mlir", "-o", plan)
    x = draw(tmp_path / "in", {"x": (700, 4)})["x"].astype(np.float64)
    shares = np.exp(x @ x.T)
    got = evaluate(rlxc, plan, tmp_path / "in", tmp_path)["output"]
    np.testing.assert_allclose(got, shares @ x / shares.sum(1, keepdims=True), atol=1e-5)
    draw(tmp_path / "in", {"x": (701, 4)})
    assert "1 to 700" in rlxc.error("eval", plan, "-i", tmp_path / "in", "-o", tmp_path / "out")


@pytest.mark.parametrize(
    "case, part",
    [
        ("llama", ()),
        ("llada2", ()),
        ("gemma4-moe", ()),
        ("siglip-photo", ()),
        ("gemma4-edge-media", ("--part", "audio")),
    ],
)
def test_emitted_text_compiles_to_the_same_plan(rlxc, tmp_path, case, part):
    model = DATA / case / "model"
    rlxc("compile", model, *part, "-o", tmp_path / "direct.rlx")
    rlxc("compile", model, *part, "--emit", "hir", "-o", tmp_path / "g.mlir")
    rlxc("compile", tmp_path / "g.mlir", "--weights", model, "-o", tmp_path / "text.rlx")
    assert (tmp_path / "text.rlx").read_bytes() == (tmp_path / "direct.rlx").read_bytes()


def test_a_language_model_needs_only_its_tensors(rlxc, plan, tmp_path):
    model, ids = DATA / "llama/model", DATA / "llama/input.safetensors"
    rlxc("compile", model, "--emit", "hir", "-o", tmp_path / "g.mlir")
    weights = ("--weights", model / "model.safetensors")
    rlxc("compile", tmp_path / "g.mlir", *weights, "--context", 256, "-o", tmp_path / "g.rlx")
    got = evaluate(rlxc, tmp_path / "g.rlx", ids, tmp_path)["logits"].copy()
    assert np.array_equal(got, evaluate(rlxc, plan, ids, tmp_path)["logits"])


def test_the_file_says_how_weights_are_stored(rlxc, tmp_path):
    weights = draw(tmp_path / "w", SHAPES)
    save_file(weights | {"fc2.weight": weights["fc2.weight"].astype(np.float16)}, tmp_path / "w")
    (tmp_path / "g").write_text(EXAMPLE.replace('"fc1.weight"', '"fc1.weight" stored<bf16>'))
    text = rlxc("compile", tmp_path / "g", "--weights", tmp_path / "w", "--emit", "hir")
    assert '"fc1.weight" : ' in text and '"fc2.weight" stored<f16>' in text


@pytest.mark.parametrize(
    "shapes, words",
    [
        (None, "g.mlir:8:11: tensor fc1.weight needs a file. Give --weights"),
        ({"fc1.weight": (16, 4)}, "g.mlir:9:11: w has no tensor fc1.bias"),
        (SHAPES | {"fc1.weight": (4, 16)}, "shape [4, 16] in w, but the graph calls for [16, 4]"),
    ],
)
def test_bad_weights_are_named(rlxc, tmp_path, shapes, words):
    (tmp_path / "g.mlir").write_text(EXAMPLE)
    draw(tmp_path / "w", shapes or {})
    weights = ("--weights", "w") if shapes else ()
    assert words in rlxc.error("compile", "g.mlir", *weights, "-o", "p", cwd=tmp_path)


def test_the_plan_replaces_neither_graph_nor_weights(rlxc, network):
    for name in ["net.mlir", "w.safetensors"]:
        command = ("compile", "net.mlir", "--weights", "w.safetensors", "-o", name)
        assert "overwrite" in rlxc.error(*command, cwd=network.parent)


RELU = "%y = hir.activation relu %x : !t"
WEIGHT = '%w = hir.weight "w" : tensor<4x4xf32>\n'
CHAIN = "".join(f"%{i + 1} = hir.activation relu %{i} : !t\n" for i in range(1000))
TOKENS = WEIGHT + "%y = hir.embedding %rows, %w : tensor<4x4xf32> -> !t"
BAD_GRAPHS = {
    "g.mlir: a model needs the function @forward": "",
    "is not UTF-8 text": "\0",
    "g.mlir:1: brackets nest": "#a = " + "[" * 100_000,
    "g.mlir:5:10: custom op 'hir.nothing' is unknown": graph("%y = hir.nothing %x"),
    "g.mlir:5:10: 'hir.slice' op reaches past": graph("%y = hir.slice %x at 1 : !t -> !t"),
    "g.mlir:2:1: unknown attribute hir.outptu": graph(RELU, 'hir.outptu = "y"'),
    "hir.context must be an integer": graph(RELU, 'hir.context = "8"'),
    "hir.context must give": graph(ATTENTION),
    "cannot have a patch": graph(RELU, "hir.encoder = {patch = 2}"),
    "needs an input with a name": graph(RELU).replace('"x"', ""),
    "each need a name": graph("%y = hir.input %rows -> !t"),
    "must be 4 wide": graph('%z = hir.input %rows "x" -> tensor<?x5xf32>\n' + RELU),
    "is too large": graph('%z = hir.input %rows "z" -> tensor<?x99999999999xf32>\n' + RELU),
    "is not an op of hir": graph("%y = func.call @forward(%rows, %rows) : (!r, !r) -> !t").replace(
        "!r", "!hir.rows"
    ),
    "holds only @forward": graph(RELU).replace("func.func", "func.func private @f()\nfunc.func"),
    "but one is over the asked rows": graph(
        "%p = hir.pick %asked, %x : !t\n%y = hir.add %x, %p : !t, !t"
    ),
    "chain of more than 1000": graph(RELU.replace("%y", "%0") + "\n" + CHAIN + RELU),
    "needs a table of 5 rows": graph(TOKENS, "hir.context = 5"),
    "does not depend on any input": graph(TOKENS, "hir.context = 4"),
    "reaches past the end of w": graph(WEIGHT.replace(":", "at 1 :") + RELU),
    "needs routes from a hir.route": graph(
        WEIGHT + "%y = hir.expert_matmul %x, %w, %x experts 2 : (!t, tensor<4x4xf32>, !t) -> !t"
    ),
}


@pytest.mark.parametrize("words", BAD_GRAPHS)
def test_bad_graphs_are_explained(rlxc, tmp_path, words):
    (tmp_path / "g.mlir").write_text(BAD_GRAPHS[words])
    draw(tmp_path / "w", {"w": (4, 4)})
    assert words in rlxc.error("compile", "g.mlir", "--weights", "w", "-o", "p", cwd=tmp_path)
    assert not (tmp_path / "p").exists()
