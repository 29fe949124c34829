"""Hub ids, against a mock of the hub. `--emit hir` is the quickest command that needs weights."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors
from harness import DATA
from mock_hub import MODEL, MockHub

FETCH = ("compile", MODEL, "--emit", "hir")
TOKENIZE = ("tokenize", MODEL, "--file", "-")
WEIGHTS = "model.safetensors"


def files_of(case: str) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (DATA / case / "model").iterdir()}


@pytest.fixture
def hub(env):
    server = MockHub(files_of("llama"))
    del env["HF_HUB_OFFLINE"]
    env["HF_ENDPOINT"] = server.url + "/"
    yield server
    server.close()


@pytest.fixture
def cache(env) -> Path:
    return Path(env["HOME"], ".cache/huggingface/hub/models--tiny--model")


def snapshot_of(cache: Path) -> dict[str, bytes]:
    folder = cache / "snapshots" / (cache / "refs/main").read_text()
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("case", ["llama", "gemma3-old-config"])
def test_only_the_files_needed_are_downloaded_and_only_once(rlxc, hub, cache, case):
    needed = files_of(case)
    extra = ["README.md", "pytorch_model.bin", "consolidated.safetensors", "../../escape.json"]
    hub.files = needed | dict.fromkeys(extra, b"unwanted")

    rlxc(*TOKENIZE)
    assert hub.downloads() == {name for name in needed if "safetensors" not in name}
    assert rlxc(*FETCH) == rlxc("compile", DATA / case / "model", "--emit", "hir")
    assert snapshot_of(cache) == needed

    hub.requests.clear()
    assert rlxc.call(*FETCH).stderr == b""
    assert len(hub.requests) == 1


def sharded(files: dict[str, bytes], words: list[str]) -> dict[str, bytes]:
    """Moves each tensor into a shard named after the first of `words` in its name."""
    shards, index = {}, {}
    for name, tensor in safetensors.deserialize(files[WEIGHTS]):
        index[name] = next(word for word in words if word in name) + ".safetensors"
        header, data = shards.setdefault(index[name], ({}, bytearray()))
        offsets = [len(data), len(data) + len(tensor["data"])]
        header[name] = {"dtype": tensor["dtype"], "shape": tensor["shape"], "data_offsets": offsets}
        data += tensor["data"]
    files = {name: data for name, data in files.items() if name != WEIGHTS}
    for name, (header, data) in shards.items():
        text = json.dumps(header).encode()
        files[name] = len(text).to_bytes(8, "little") + text + data
    return files | {f"{WEIGHTS}.index.json": json.dumps({"weight_map": index}).encode()}


def weights_fetched(hub: MockHub) -> set[str]:
    return {Path(name).stem for name in hub.downloads() if name.endswith(".safetensors")}


@pytest.mark.parametrize("part", ["vision", "audio", "text"])
def test_a_part_needs_only_its_own_shards(rlxc, hub, env, tmp_path, part):
    hub.files = sharded(files_of("gemma4-edge-media"), ["vision", "audio", "language"])
    flags = ("--part", part, "--emit", "hir")
    want = rlxc("compile", DATA / "gemma4-edge-media/model", *flags)
    assert rlxc("compile", MODEL, *flags) == want
    assert weights_fetched(hub) == {part.replace("text", "language")}

    env["HF_HUB_OFFLINE"] = "1"
    assert rlxc("compile", MODEL, *flags) == want
    assert "no whole copy" in rlxc.error(*FETCH)
    del env["HF_HUB_OFFLINE"]
    rlxc(*FETCH)
    assert weights_fetched(hub) == {"vision", "audio", "language"}


def test_the_text_part_ignores_the_towers_files(rlxc, hub, tmp_path):
    hub.files = sharded(files_of("gemma4-edge-media"), ["vision", "audio", "language"])
    hub.files["processor_config.json"] = b"{"
    assert "--part text" in rlxc.error(*FETCH)
    plan = tmp_path / "plan.rlx"
    rlxc("compile", MODEL, "--part", "text", "-o", plan)
    assert rlxc("run", plan, "Hello", "--max-tokens", 4)
    rlxc("verify", plan, MODEL, "--tokens", 16)


def test_an_encoder_needs_all_its_shards_and_no_tokenizer(rlxc, hub):
    folder = DATA / "towers/siglip-classifier"
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.files = sharded(files, ["classifier", "vision", "test"])
    want = rlxc("compile", folder, "--emit", "hir")
    assert rlxc(*FETCH, "--part", "vision") == rlxc(*FETCH) == want
    assert "no text part" in rlxc.error("compile", folder, "--part", "text", "--emit", "hir")


def test_what_cannot_be_compiled_is_refused_before_its_weights_are_fetched(rlxc, hub):
    assert "has no vision part" in rlxc.error(*FETCH, "--part", "vision")
    hub.commit = "b" * 40
    hub.files["config.json"] = b'{"model_type": "mamba"}'
    assert f"{MODEL}: config.json sets model_type" in rlxc.error(*FETCH)
    assert not weights_fetched(hub)


def test_the_template_for_tools_is_downloaded_too(rlxc, hub):
    hub.files["additional_chat_templates/tool_use.jinja"] = b"{{ tools[0].name }}!"
    request = b'{"messages": [{"role": "user", "content": "Hi"}], "tools": [{"name": "clock"}]}'
    assert rlxc("tokenize", MODEL, "--chat", "-", "--render", stdin=request) == "clock!"


def test_a_new_commit_fetches_only_what_changed(rlxc, hub, cache):
    rlxc(*FETCH)
    hub.requests.clear()
    hub.commit = "b" * 40
    hub.files["config.json"] += b"\n"
    rlxc(*FETCH)
    assert hub.downloads() == {"config.json"}
    assert snapshot_of(cache) == hub.files


def test_the_cache_is_shared_both_ways_with_huggingface_hub(rlxc, hub, env):
    def python_download(name, extra_env):
        code = (
            "from huggingface_hub import hf_hub_download as get;"
            f"print(get({MODEL!r}, {name!r}), end='')"
        )
        quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        path = subprocess.check_output([sys.executable, "-c", code], env=env | quiet | extra_env)
        return Path(path.decode()).read_bytes()

    python_download(WEIGHTS, {})
    hub.requests.clear()
    rlxc(*FETCH)
    assert hub.downloads() == set(hub.files) - {WEIGHTS}
    assert python_download("config.json", {"HF_HUB_OFFLINE": "1"}) == hub.files["config.json"]


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_the_cache_follows_the_environment(rlxc, hub, env, variable, below):
    env[variable] = "~/else where"
    rlxc(*TOKENIZE)
    assert "tokenizer.json" in snapshot_of(
        Path(env["HOME"], "else where", below, "models--tiny--model")
    )


def test_offline_uses_the_cache_and_sends_nothing(rlxc, hub, env):
    rlxc(*TOKENIZE)
    hub.requests.clear()
    env["HF_HUB_OFFLINE"] = "True"
    rlxc(*TOKENIZE)
    assert "HF_HUB_OFFLINE" in rlxc.error(*FETCH)
    assert hub.requests == []


def test_a_cached_copy_stands_in_when_the_hub_is_down(rlxc, hub):
    hub.down = True
    assert "Check the network" in rlxc.error(*FETCH)
    hub.down = False
    expected = rlxc(*FETCH)
    hub.down = True
    done = rlxc.call(*FETCH)
    assert (done.returncode, done.stdout.decode()) == (0, expected)
    assert b"using the cached copy" in done.stderr


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_a_broken_transfer_is_taken_up_again(rlxc, hub, cache, ignores_ranges):
    hub.cuts, hub.ignores_ranges = [1000, 50_000], ignores_ranges
    rlxc(*FETCH)
    assert snapshot_of(cache) == hub.files
    second = "bytes=50000-" if ignores_ranges else "bytes=51000-"
    assert [r.range for r in hub.requests if r.server == "storage"] == [None, "bytes=1000-", second]


def test_a_failed_download_is_resumed_by_the_next_run(rlxc, hub, cache):
    hub.cuts = [70_000, 0, 0, 0]
    assert "resume" in rlxc.error(*FETCH)
    assert not (cache / "snapshots" / hub.commit / WEIGHTS).exists()
    rlxc(*FETCH)
    assert hub.requests[-1].range == "bytes=70000-"
    assert snapshot_of(cache) == hub.files
    assert list(cache.rglob("*.incomplete")) == []


def test_a_file_of_the_wrong_size_is_not_kept(rlxc, hub, cache):
    hub.surplus = b"more"
    assert WEIGHTS in rlxc.error(*FETCH)
    assert not (cache / "snapshots" / hub.commit / WEIGHTS).exists()


def test_two_at_once_download_each_file_once(rlxc, hub, cache):
    runs = [rlxc.start(*FETCH) for _ in range(2)]
    logs = [run.communicate(timeout=120)[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], logs
    assert len([r for r in hub.requests if r.server == "storage"]) == 1
    assert snapshot_of(cache) == hub.files


def test_a_gated_model_says_what_to_do(rlxc, hub, env):
    hub.gate = "right"
    message = rlxc.error(*FETCH)
    assert f"Accept its terms at {hub.url}/{MODEL}" in message
    assert "set HF_TOKEN" in message
    env["HF_TOKEN"] = "mistaken"
    message = rlxc.error(*FETCH)
    assert "check that your token" in message
    assert "mistaken" not in message


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_not_to_its_storage(rlxc, hub, env, source):
    hub.gate = "right"
    if source == "variable":
        env["HF_TOKEN"] = "right"
    else:
        Path(env["HOME"], ".cache/huggingface").mkdir(parents=True)
        Path(env["HOME"], ".cache/huggingface/token").write_bytes(b"right\r\n")
    rlxc(*FETCH)
    assert {(r.server, r.token) for r in hub.requests} == {
        ("hub", "Bearer right"),
        ("storage", None),
    }


def test_an_unknown_model_may_be_a_mistyped_path(rlxc, hub, tmp_path):
    message = rlxc.error("run", "models/gemna", "Why", cwd=tmp_path)
    assert "no folder models/gemna" in message
    assert "Check the spelling" in message

    hub.requests.clear()
    for path in ["./models/gemna", tmp_path / "gemna", "gemna", "a/b/c", "plans/gemma.rlx"]:
        assert f"no file or folder {path}" in rlxc.error("run", path, "Why", cwd=tmp_path)
    assert hub.requests == []


def test_a_model_with_only_pickles_is_refused_before_any_download(rlxc, hub):
    hub.files["pytorch_model.bin"] = hub.files.pop(WEIGHTS)
    assert "save_pretrained" in rlxc.error(*FETCH)
    assert hub.downloads() == set()


@pytest.mark.parametrize("field", ["commit", "etag", "shard"])
def test_names_from_the_server_stay_inside_the_cache(rlxc, hub, env, field):
    escape = "../../../escape"
    if field == "shard":
        index = {"weight_map": {"lm_head.weight": escape}}
        hub.files["model.safetensors.index.json"] = json.dumps(index).encode()
        hub.files[escape] = hub.files.pop(WEIGHTS)
    else:
        setattr(hub, field, escape)
    rlxc.error(*FETCH)
    assert list(Path(env["HOME"]).rglob("escape*")) == []


def test_run_takes_a_hub_id(rlxc, rlx, hub, plan):
    flags = ("Why", "--temperature", 0, "--max-tokens", 8)
    assert rlxc("run", MODEL, *flags) == rlx("run", plan, *flags)
    assert rlxc.call("run", MODEL, *flags).stderr == b""
