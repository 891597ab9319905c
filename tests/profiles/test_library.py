from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgekit.profiles import library
from edgekit.profiles.library import as_toml, builtin_profiles, named_profile, read_profile
from edgekit.system.display import GIB, MIB
from edgekit.system.errors import RefusedError

# Version 1, as users have saved it.
LAPTOP = """version = 1
description = "Zoé's laptop"
source = "measured"
host_mib = 6000
host_bandwidth = 40
threads = 4
cpu = "Ryzen 5, 4 cores"

[gpu]
name = "NVIDIA GeForce GTX 1650"
backend = "cuda"
memory_mib = 2900
bandwidth = 128
driver_mib = 90
"""


def written(folder, text, name="my laptöp.TOML", encoding="utf-8"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def test_every_builtin_profile_survives_being_written_and_read(tmp_path):
    for name, profile in builtin_profiles().items():
        assert read_profile(written(tmp_path, as_toml(profile), f"{name}.toml")) == profile
        assert profile.source == "reported"


@pytest.mark.parametrize("text", [LAPTOP, "\ufeff" + LAPTOP.replace("\n", "\r\n"), LAPTOP.replace('"cuda"', '"CUDA"')])
def test_a_users_file_is_found_by_path_or_by_name(tmp_path, text):
    profile = named_profile(str(written(tmp_path, text)))
    assert (profile.description, profile.gpu.backend, profile.budget_bytes) == ("Zoé's laptop", "cuda", 2900 * MIB)
    written(library.folder(), text)
    assert named_profile(" My Laptöp") == profile


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("memory_mib = 2900", "memory_mib = 4", r">= 128 - at `gpu.memory_mib`"),
        ("memory_mib = 2900", 'memory_mib = "4GB"', "got `str` - at `gpu.memory_mib`"),
        ("memory_mib", "memory", "unknown field `memory`"),
        ("threads = 4\n", "", "missing required field `threads`"),
        ("bandwidth = 128", "bandwidth = nan", "gpu.bandwidth"),
        ('"cuda"', '"nvidia"', "one of cuda, metal"),
        ("= 6000", "= 6,000", "line 4"),
        ("version = 1", "version = 2", "version 2"),
        ("threads = 4", "threads = 4\n" + "#" * 70_000, "too large"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, named):
    with pytest.raises(RefusedError, match=named):
        read_profile(written(tmp_path, LAPTOP.replace(old, new)))


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(RefusedError, match="Save it as UTF-8"):
        read_profile(written(tmp_path, LAPTOP, encoding="utf-16"))


@given(st.integers(0, len(LAPTOP)), st.integers(0, 12), st.text('0123456789-.e"[]{}=\n truefalsinf', max_size=6))
def test_any_edit_gives_a_usable_profile_or_a_refusal(tmp_path, start, length, inserted):
    with suppress(RefusedError):
        profile = read_profile(written(tmp_path, LAPTOP[:start] + inserted + LAPTOP[start + length :]))
        assert min(profile.budget_bytes, profile.host_bandwidth, profile.threads) > 0


def test_a_broken_file_does_not_hide_the_others():
    written(library.folder(), LAPTOP, "good.toml")
    written(library.folder(), "threads = 4", "bad.toml")
    known, (mistake,) = library.all_profiles()
    assert [profile.name for profile in known] == [*builtin_profiles(), "good"]
    assert "bad.toml" in mistake


def test_a_reserve_comes_out_of_the_memory_that_a_desktop_uses():
    def left(name):
        profile = named_profile(name).with_reserve(GIB)
        return profile.gpu and profile.gpu.memory_bytes // MIB, profile.host_bytes // MIB

    assert [left("gpu-4gb"), left("apple-8gb"), left("cpu-8gb")] == [(2693, 5120), (4437, 4437), (None, 4096)]
    with pytest.raises(RefusedError, match="leaves nothing"):
        named_profile("gpu-4gb").with_reserve(4 * GIB)


def test_a_product_is_not_its_larger_sibling():
    gpu = named_profile("rtx-4060").gpu
    assert gpu.is_product("NVIDIA GeForce RTX 4060")
    assert not any(map(gpu.is_product, ["NVIDIA GeForce RTX 4060 Ti", "NVIDIA GeForce RTX 4060 Laptop GPU"]))
    assert not replace(gpu, name="").is_product("")
