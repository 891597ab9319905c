from edgekit.display import GIB, MIB
from edgekit.profiles.detect import EngineDevice, Host, describe, within_container_limits

LAPTOP = Host(free_bytes=12 * GIB, cores=6)


def test_the_budget_is_the_free_memory_of_the_discrete_gpu():
    integrated = EngineDevice("Vulkan0", "Integrated", "vulkan", 8 * GIB, integrated=True)
    discrete = EngineDevice("Vulkan1", "Discrete", "vulkan", 2900 * MIB, integrated=False)
    gpu = describe(LAPTOP, [integrated, discrete]).gpu
    assert (gpu.device, gpu.memory_bytes, gpu.unified) == ("Vulkan1", 2900 * MIB, False)


def test_metal_shares_the_ram():
    assert describe(LAPTOP, [EngineDevice("MTL0", "Apple M1", "metal", 5461 * MIB, integrated=False)]).gpu.unified


def test_a_gpu_that_the_build_cannot_use_gives_a_cpu_plan_and_the_fix():
    profile = describe(Host(12 * GIB, 6, ("an NVIDIA GPU", "cuda")), [])
    assert profile.gpu is None
    assert "make setup BACKEND=cuda" in profile.warnings[0]


def test_container_limits_count(tmp_path):
    assert within_container_limits(tmp_path, 64 * GIB, 32) == (64 * GIB, 32)
    (tmp_path / "memory.max").write_text(f"{4 * GIB}\n")
    (tmp_path / "memory.stat").write_text(f"anon {GIB}\nfile {2 * GIB}\n")
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    assert within_container_limits(tmp_path, 64 * GIB, 32) == (3 * GIB, 2)
