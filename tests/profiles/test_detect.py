import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pynvml
import pytest

from edgekit.ops.doctor import check_gpu
from edgekit.profiles import host
from edgekit.profiles.detect import EngineBuild, EngineDevice, describe, with_settings
from edgekit.profiles.host import Card, Host, driverless_cards, other_cards, performance_cores, within_container_limits
from edgekit.profiles.layout import Overrides
from edgekit.profiles.planner import plan_shape
from edgekit.system.display import GIB, MIB
from tests.inprocess import call

LAPTOP = Host(free_bytes=12 * GIB, cores=6)
GEFORCE = Card("an NVIDIA GeForce RTX 3050 Laptop GPU", "cuda", "0000:01:00.0", 2900 * MIB, 192)
CUDA = EngineDevice("CUDA0", "NVIDIA GeForce RTX 3050 Laptop GPU", "cuda", 2800 * MIB, False, "0000:01:00.0", "13.0")
INTEGRATED = EngineDevice("Vulkan0", "Intel(R) Iris(R) Xe Graphics", "vulkan", 8 * GIB, integrated=True)
SOFTWARE = EngineDevice("Vulkan0", "llvmpipe (LLVM 22.1.8, 256 bits)", "vulkan", 24 * GIB, integrated=False)
M1 = EngineDevice("MTL0", "Apple M1", "metal", 5461 * MIB, False)
BUSY_MAC = Host(1500 * MIB, 4, (Card("an Apple GPU", "metal"),), "Apple M1", "arm", "macos", 8 * GIB)


def system(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def test_the_plan_fits_in_what_is_free(twin_shapes):
    profile = describe(Host(12 * GIB, 6, (GEFORCE,)), [CUDA])
    plan = plan_shape(twin_shapes["frognano"], profile, Overrides())
    assert (profile.gpu.memory_bytes, profile.gpu.driver_bytes, profile.gpu.bandwidth) == (2900 * MIB, 100 * MIB, 192)
    assert plan.fully_offloaded
    assert 2850 * MIB < plan.device.total <= 2900 * MIB


@pytest.mark.parametrize(
    ("devices", "chosen"),
    [
        ([INTEGRATED, EngineDevice("Vulkan1", "Radeon", "vulkan", 2900 * MIB, False)], "Vulkan1"),
        ([CUDA, EngineDevice("CUDA1", "Idle", "cuda", 5 * GIB, False, "0000:02:00.0")], "CUDA1"),
        ([EngineDevice("Vulkan1", "The same card", "vulkan", 2890 * MIB, False, CUDA.pci_id), CUDA], "CUDA0"),
        ([INTEGRATED], "Vulkan0"),
    ],
)
def test_the_right_one_of_two_is_picked(devices, chosen):
    gpu = describe(LAPTOP, devices).gpu
    assert (gpu.device, gpu.unified) == (chosen, chosen == "Vulkan0")


@pytest.mark.parametrize(
    ("description", "backend", "bandwidth"),
    [("Apple M4", "metal", 120), ("AMD Radeon RX 6600 (RADV NAVI23)", "vulkan", 224), ("Apple M4 Pro", "metal", 100)],
)
def test_a_known_product_brings_its_bandwidth(description, backend, bandwidth):
    assert describe(LAPTOP, [EngineDevice("0", description, backend, 10 * GIB, False)]).gpu.bandwidth == bandwidth


def test_an_8_gb_mac_with_a_browser_open_is_planned_from_metals_limit(twin_shapes):
    mac = describe(BUSY_MAC, [M1], EngineBuild("metal"))
    assert (mac.host_bytes, mac.warnings) == (M1.free_bytes, ())
    shape = twin_shapes["frognano"]
    plan = plan_shape(shape, mac, Overrides())
    assert plan.device.weights + plan.host.weights == shape.weight_bytes
    assert mac.host_bytes - 50 * MIB < plan.device.total + plan.host.total <= mac.host_bytes


def test_a_mac_without_metal_gets_the_same_share(twin_shapes):
    assert plan_shape(twin_shapes["frognano"], describe(BUSY_MAC, []), Overrides()).fits


@pytest.mark.parametrize(
    ("host", "device", "settings", "expected"),
    [
        (BUSY_MAC, M1, 'ram = "3GiB"', (3, 3)),
        (BUSY_MAC, M1, 'gpu = "6 gib"', (6, 6)),
        (Host(GIB, 4), CUDA, 'ram = "9GiB"\ngpu = "4GiB"', (9, 4)),
    ],
)
def test_the_user_can_give_any_memory_figure(home, host, device, settings, expected):
    (home / "config.toml").write_text(f"[memory]\n{settings}")
    machine = with_settings(describe(host, [device]))
    assert (machine.host_bytes / GIB, machine.gpu.memory_bytes / GIB) == expected


def test_a_variable_overrides_the_memory_of_a_real_plan_and_a_refusal_names_it(monkeypatch):
    monkeypatch.setenv("EDGEKIT_MEMORY_RAM", "1GiB")
    plan = json.loads(call("plan", "frognano", "--json").stdout)
    assert (plan["host_budget_bytes"], plan["fits"]) == (GIB, False)
    assert any("EDGEKIT_MEMORY_RAM" in advice for advice in plan["would_fit"])
    monkeypatch.setenv("EDGEKIT_MEMORY_RAM", "6")
    for command in (["plan", "frognano"], ["config"]):
        assert "EDGEKIT_MEMORY_RAM has a mistake in memory.ram: 6 is not a size" in call(*command).stderr


def test_the_lower_of_cudas_and_nvmls_figures_counts():
    assert describe(Host(12 * GIB, 6, (GEFORCE,)), [replace(CUDA, free_bytes=3300 * MIB)]).budget_bytes == 2900 * MIB


def test_a_software_device_is_never_chosen_unless_a_test_asks(monkeypatch):
    monkeypatch.delenv("EDGEKIT_SOFTWARE_GPU", raising=False)
    assert describe(LAPTOP, [SOFTWARE]).gpu is None
    assert describe(LAPTOP, [SOFTWARE, INTEGRATED]).gpu.name == INTEGRATED.description
    monkeypatch.setenv("EDGEKIT_SOFTWARE_GPU", "1")
    assert describe(LAPTOP, [SOFTWARE]).gpu.name == SOFTWARE.description


@pytest.mark.parametrize("card", [GEFORCE, Card("an AMD GPU", "vulkan")])
def test_a_gpu_that_the_build_cannot_use_gives_the_fix(twin_shapes, card):
    laptop, fix = Host(12 * GIB, 6, (card,)), f"edgekit engine install {card.backend}"
    plan = plan_shape(twin_shapes["frognano"], describe(laptop, [], EngineBuild("cpu")), Overrides())
    assert (plan.layout.gpu_layers, fix in plan.warnings[0]) == (0, True)
    assert check_gpu(laptop, [], EngineBuild("cpu")).fix == fix


@pytest.mark.parametrize(
    ("cards", "devices", "build", "said"),
    [
        ((), [], EngineBuild("cuda", "libcuda.so.1: cannot open shared object file"), "libcuda.so.1"),
        ((), [], EngineBuild("cuda", "libcudart.so.12: cannot open shared object file"), "no NVIDIA driver"),
        ((GEFORCE,), [], EngineBuild("cuda", "libcublas.so.12: cannot open shared object file"), "`cuda` extra"),
        ((GEFORCE,), [], EngineBuild("cuda"), "finds no GPU to use, so models run on the CPU"),
        ((GEFORCE,), [INTEGRATED], EngineBuild("vulkan"), "run on the integrated GPU"),
    ],
)
def test_a_build_that_cannot_reach_its_gpu_says_why(cards, devices, build, said):
    (warning,) = describe(Host(12 * GIB, 6, cards), devices, build).warnings
    assert (said in warning, "engine install" in warning) == (True, False)


def test_an_idle_integrated_gpu_beside_a_working_card_is_no_problem():
    laptop = Host(12 * GIB, 6, (GEFORCE, Card("an Intel GPU", "vulkan")))
    assert check_gpu(laptop, [CUDA], EngineBuild("cuda")).status == "ok"


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no WSL2")
def test_wsl2_is_found_with_its_driver_and_its_spill_is_warned_of(tmp_path, monkeypatch):
    """The kernel's name and the card's figures are those of microsoft/WSL issues 11050 and 11277."""
    files = {"proc/sys/kernel/osrelease": "5.15.137.3-microsoft-standard-WSL2", "usr/lib/wsl/lib/libcuda.so.1": ""}
    monkeypatch.setattr(host, "_nvidia_cards", list)  # as when NVML fails there
    wsl = host.read_host(system(tmp_path, files))
    assert "edgekit engine install cuda" in describe(wsl, []).warnings[0]
    card = Card("an NVIDIA GeForce GTX 1650", "cuda", "0000:02:00.0", (4096 - 128) * MIB)
    wsl, device = replace(wsl, cards=(card,)), replace(CUDA, pci_id=card.pci_id)
    (warning,) = describe(wsl, [device], EngineBuild("cuda")).warnings
    assert "moves memory to RAM" in warning
    assert warning in check_gpu(wsl, [device], EngineBuild("cuda")).detail


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no WSL2")
def test_nvml_is_taken_from_wsl2s_folder_though_the_loader_does_not_look_there(tmp_path):
    source = b"int nvmlInitWithFlags(unsigned flags) { return 0; } int nvmlShutdown(void) { return 0; }"
    source += b'int puts(const char *); int nvmlDeviceGetCount_v2(unsigned *n) { puts("asked"); return *n = 0; }'
    library = ["-Wl,-soname,libnvidia-ml.so.1", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", *library], input=source, check=True)
    script = (
        "import pathlib, sys; from edgekit.system import windows; windows.WSL_LIBRARIES = pathlib.Path(sys.argv[1])"
    )
    script += "; from edgekit.profiles.host import read_host; read_host()"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]) == b"asked\n"


def test_nvml_gives_free_memory_and_bandwidth(monkeypatch):
    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetCount": 1,
        "nvmlDeviceGetHandleByIndex": 0,
        "nvmlDeviceGetName": "NVIDIA GeForce RTX 4060",
        "nvmlDeviceGetMemoryInfo": SimpleNamespace(total=4096 * MIB, free=2900 * MIB),
        "nvmlDeviceGetPciInfo": SimpleNamespace(busId="00000000:0A:00.0"),
        "nvmlDeviceGetMaxClockInfo": 8501,
        "nvmlDeviceGetMemoryBusWidth": 128,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, lambda *_, answer=answer: answer)
    assert host._nvidia_cards() == [Card("an NVIDIA GeForce RTX 4060", "cuda", "0000:0a:00.0", 2900 * MIB, 272)]
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryBusWidth", unsupported)
    assert host._nvidia_cards()[0].bandwidth is None


def test_other_cards_are_found_by_vendor(tmp_path):
    vendors = {"sys/class/drm/renderD128/device/vendor": "0x8086", "sys/class/drm/renderD129/device/vendor": "0x1af4"}
    assert [card.name for card in other_cards(system(tmp_path, vendors))] == ["an Intel GPU"]


def test_a_card_without_its_driver_is_found_on_the_bus(tmp_path):
    kinds = {"0000:01:00.0": "0x030200", "0000:01:00.1": "0x040300"}  # the second is its audio
    files = {f"sys/bus/pci/devices/{place}/class": kind for place, kind in kinds.items()}
    files |= {f"sys/bus/pci/devices/{place}/vendor": "0x10de" for place in kinds}
    (card,) = driverless_cards(system(tmp_path, files))
    assert "driver" in check_gpu(Host(12 * GIB, 6, (card,)), [INTEGRATED], EngineBuild("vulkan")).fix


def test_only_physical_performance_cores_count(tmp_path):
    siblings = ["0-1", "0-1", "2-3", "2-3", "4-5", "4-5", "6", "7", "8", "9"]
    cpus = {f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": text for n, text in enumerate(siblings)}
    assert performance_cores(system(tmp_path, cpus), set(range(10))) == 7
    assert performance_cores(system(tmp_path, {"sys/devices/cpu_core/cpus": "0-5"}), set(range(10))) == 3
    assert performance_cores(tmp_path, {8, 9}) == 2
    capacities = {f"sys/devices/system/cpu/cpu{n}/cpu_capacity": 1024 if n < 2 else 400 for n in range(6)}
    assert performance_cores(system(tmp_path / "arm", capacities), set(range(6))) == 2


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/user.slice/app",
            "sys/fs/cgroup/user.slice/app/memory.max": "max",
            "sys/fs/cgroup/user.slice/memory.max": 4 * GIB,
            "sys/fs/cgroup/user.slice/memory.stat": f"anon {GIB}\nfile {2 * GIB}",
            "sys/fs/cgroup/cpu.max": "150000 100000",
        },
        {
            "proc/self/cgroup": "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 4 * GIB,
            "sys/fs/cgroup/memory/memory.stat": f"cache {2 * GIB}\ntotal_rss {GIB}",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 150000,
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
        },
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_container_limits_count(tmp_path, files):
    assert within_container_limits(tmp_path, 64 * GIB, 32) == (64 * GIB, 32)
    assert within_container_limits(system(tmp_path, files), 64 * GIB, 32) == (3 * GIB, 2)
