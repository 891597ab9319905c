import errno
import hashlib
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.hf_api import api

from edgekit.model import checksum, hub, pull, store
from edgekit.model.reference import HubReference
from edgekit.system.display import MIB
from edgekit.system.errors import EdgekitError
from edgekit.system.progress import unreported
from tests.inprocess import call
from tests.standins.hub import Conduct, serve_hub
from tests.standins.split import write_split
from tests.support import SMOLLM2, edgekit, write_small_gguf

FROGNANO = "bartowski/FrogNano-4B-2609-GGUF"


@pytest.fixture
def served(fixing_parrot, tmp_path, monkeypatch):
    """A hub that this process uses too. Its files can be changed."""
    files = {"owner/name/m-Q4_K_M.gguf": fixing_parrot.read_bytes(), "owner/name/LICENSE": b"The terms."}
    with ExitStack() as serving:
        environment, requests = serving.enter_context(serve_hub(files, tmp_path, conduct := Conduct()))
        address = environment["HF_ENDPOINT"]
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(api, "endpoint", address)
        conduct.files, conduct.environment, conduct.requests, conduct.stop = files, environment, requests, serving.close
        yield conduct


def pulled(*arguments):
    done = call("pull", *arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return Path(json.loads(done.stdout)["path"])


def test_a_repository_gives_one_model_and_its_licence_in_the_standard_cache(served, hub_cache, fixing_parrot):
    served.files |= {f"owner/name/{name}": b"x" for name in ("mmproj-Q4_K_M.gguf", "m-imatrix.gguf", "m-Q8_0.gguf")}
    done = call("pull", "owner/name")
    assert "Licence: mit" in done.stderr
    assert {request.rpartition("/")[2] for request in served.requests if "resolve" in request} == {
        "m-Q4_K_M.gguf",
        "LICENSE",
    }
    found = Path(huggingface_hub.hf_hub_download("owner/name", "m-Q4_K_M.gguf", local_files_only=True))
    assert found.read_bytes() == fixing_parrot.read_bytes()
    assert store.resolve(None) == store.resolve("Owner/Name:q4_k_m") == found
    assert not huggingface_hub.scan_cache_dir(hub_cache).warnings


def test_the_file_suits_the_device(served, fixing_parrot):
    served.files[f"{FROGNANO}/FrogNano-4B-2609-Q4_K_M.gguf"] = fixing_parrot.read_bytes()
    assert pulled(FROGNANO, "--profile", "gpu-8gb") == store.resolve("frognano:Q4_K_M")
    sizes = {"IQ2_M": 20, "Q3_K_M": 30, "Q4_K_M": 40, "Q8_0": 80}
    served.files |= {f"a/b/m-{kind}.gguf": bytes(size) for kind, size in sizes.items()}
    chosen = [pull.choose(HubReference("a/b"), memory).file.wanted for memory in (1, 50, 5000)]
    assert chosen == ["m-IQ2_M.gguf", "m-Q3_K_M.gguf", "m-Q4_K_M.gguf"]


def test_every_part_of_a_split_model_comes_and_goes(served, fixing_parrot, tmp_path, hub_cache):
    parts = write_split(fixing_parrot, tmp_path / "m-Q8_0.gguf", 10)
    served.files |= {f"owner/name/Q8_0/{part.name}": part.read_bytes() for part in parts}
    assert len(list(pulled("owner/name", "q8_0").parent.iterdir())) == len(parts)
    assert call("models", "remove", "owner/name:Q8_0").exit_code == 0
    assert [blob.read_bytes() for blob in hub_cache.glob("models--*/blobs/*")] == [b"The terms."]


@pytest.mark.slow
def test_a_killed_download_goes_on_where_it_stopped(served, hub_cache):
    content = served.files["owner/name/m-Q4_K_M.gguf"] = served.files["owner/name/m-Q4_K_M.gguf"] + bytes(4 * MIB)
    served.stalls_after = 2 * MIB + 1
    with subprocess.Popen(
        [sys.executable, "-m", "edgekit", "pull", "owner/name:Q4_K_M"], env=served.environment
    ) as run:
        while run.poll() is None and sum(p.stat().st_size for p in hub_cache.rglob("*.incomplete")) < 2 * MIB:
            time.sleep(0.02)
        run.kill()
    assert not store.installed_models()
    served.stalls_after = None
    assert pulled("owner/name:Q4_K_M").read_bytes() == content
    assert served.sent[-1] == len(content) - 2 * MIB


def test_damage_on_the_way_is_discarded_and_damage_on_disk_is_mended(served, hub_cache, fixing_parrot):
    served.corrupts = True
    done = call("pull", "owner/name:Q4_K_M")
    assert (done.exit_code, "arrived damaged" in done.stderr, list(hub_cache.glob("*/blobs/*"))) == (1, True, [])
    served.corrupts = False
    path = pulled("owner/name:Q4_K_M")
    served.sent.clear()
    assert (pulled("owner/name:Q4_K_M"), served.sent) == (path, [])
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    assert pulled("owner/name:Q4_K_M").read_bytes() == fixing_parrot.read_bytes()


def test_a_file_outlives_its_repositorys_next_commit(served, fixing_parrot):
    served.files |= {f"{FROGNANO}/FrogNano-4B-2609-{k}.gguf": fixing_parrot.read_bytes() for k in ("IQ2_M", "Q8_0")}
    first = pulled("frognano:IQ2_M")
    served.commit = "b" * 40
    second = pulled("frognano:Q8_0")
    assert (store.resolve("frognano:IQ2_M"), store.resolve("frognano")) == (first, second)
    assert "could mean several" in call("models", "remove", "frognano").stderr
    call("models", "remove", "frognano:Q8_0")
    assert (second.exists(), first.read_bytes()) == (False, fixing_parrot.read_bytes())  # they shared their content


def test_a_projector_is_not_fetched_under_any_name(served, tmp_path, hub_cache):
    projector = write_small_gguf(tmp_path / "p.gguf", "clip").read_bytes() + bytes(MIB)
    served.files |= dict.fromkeys(("owner/name/mmproj-f16.gguf", "owner/name/model.gguf"), projector)
    for name in ("mmproj-f16.gguf", "model.gguf"):
        done = call("pull", f"owner/name/{name}")
        assert (done.exit_code, "vision projector" in done.stderr) == (2, True)
    assert (served.sent, list(hub_cache.glob("*/blobs/*"))) == ([2**16], [])


@pytest.mark.parametrize(
    ("name", "conduct", "status", "message"),
    [
        ("owner/name:Q4_K_M", {"token": "secret"}, 2, "is gated"),
        ("owner/other", {}, 2, "if it is private"),
        ("owner/name:Q9", {}, 2, "has no Q9. Choose from"),
        ("owner/name:m", {}, 2, "several such files"),
        ("owner/name/m-page.gguf", {}, 2, "an HTML page"),
        ("owner/name/m-empty.gguf", {}, 2, "is empty"),
        ("owner/name/m-half.gguf", {}, 2, "is incomplete"),
        ("owner/weights", {}, 2, "edgekit quantize owner/weights"),
        ("owner/name:Q4_K_M", {"status": 503}, 1, "503 Service Unavailable"),
        ("owner/name:Q4_K_M", {"status": 200}, 1, "does not answer as a hub"),
        ("owner/name:Q4_K_M", {"commit": "../up"}, 1, "does not answer as a hub"),
        ("owner/name:Q4_K_M", {"claimed_size": 2 * 10**7}, 1, "arrived damaged"),
    ],
)
def test_each_failure_has_its_own_message(served, name, conduct, status, message):
    half = served.files["owner/name/m-Q4_K_M.gguf"][:-1000]
    served.files |= {
        "owner/name/m-page.gguf": b"<html>",
        "owner/name/m-empty.gguf": b"",
        "owner/name/m-half.gguf": half,
    }
    served.files["owner/weights/model.safetensors"] = b"x"
    vars(served).update(conduct)
    done = call("pull", name, "--profile", "cpu-8gb")
    assert (done.exit_code, store.all_models()) == (status, [])
    assert message in done.stderr


def test_the_standard_variables_give_the_mirror_the_token_and_offline_mode(served):
    served.token = "secret"
    offline = edgekit("pull", "owner/name:Q4_K_M", env=served.environment | {"HF_HUB_OFFLINE": "1"})
    assert (offline.returncode, "HF_HUB_OFFLINE is set" in offline.stderr, served.requests) == (1, True, [])
    assert edgekit("pull", "owner/name:Q4_K_M", env=served.environment | {"HF_TOKEN": "secret"}).returncode == 0


def test_offline_says_so_unless_the_model_is_here(served):
    path = pulled("owner/name:Q4_K_M")
    served.stop()
    assert pulled("owner/name:Q4_K_M") == path
    done = call("pull", "frognano:IQ2_M")
    assert (done.exit_code, "seems to be offline" in done.stderr) == (1, True)


def test_a_full_disk_is_named_before_the_download_or_during_it(served, monkeypatch):
    def fill_up(_url, file, **_options):
        file.write(b"GGUF")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("shutil.disk_usage", lambda _path: type("Usage", (), {"free": 1000}))
        done = call("pull", "owner/name:Q4_K_M")
    assert (done.exit_code, "free and this needs" in done.stderr, served.sent) == (1, True, [])
    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.file_download.http_get", fill_up)
        with pytest.raises(EdgekitError, match=r"is full.*goes on where it stopped"):
            hub.download("owner/name", "m-Q4_K_M.gguf", unreported)
    assert pulled("owner/name:Q4_K_M").stat().st_size == served.sent[-1] + 4


def test_the_real_hubs_tags_are_the_hashes_that_edgekit_checks(smollm2_checkpoint, tmp_path):
    for name, kind in {"model.safetensors": hashlib.sha256(), "config.json": hashlib.sha1()}.items():
        tag = hub.describe(SMOLLM2, name).etag
        (changed := tmp_path / name).write_bytes(b"changed")
        assert len(tag) == 2 * kind.digest_size
        assert checksum.matches(smollm2_checkpoint / name, tag, lambda _done: None)
        assert not checksum.matches(changed, tag, lambda _done: None)


def test_the_real_smollm2_is_pulled_and_becomes_the_default(smollm2_checkpoint, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(smollm2_checkpoint.parents[2]))
    assert "edgekit pull smollm2" in call("pull", SMOLLM2, "--profile", "cpu-8gb").stderr
    done = call("pull", "SmolLM2", "--json")
    facts = json.loads(done.stdout)
    assert (facts["type"], facts["parameters"], facts["licence"]) == ("Q8_0", 134_515_008, "Apache-2.0")
    assert str(store.resolve(None)) == facts["path"]
