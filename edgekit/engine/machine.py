"""This machine as a profile, with the GPUs that the engine can use."""

from dataclasses import replace

from edgekit.engine.process import read_engine
from edgekit.profiles import detect
from edgekit.profiles.host import read_host
from edgekit.profiles.profile import Profile


def this_machine(threads: int | None = None) -> Profile:
    machine = detect.with_settings(detect.describe(read_host(), *read_engine()))
    return replace(machine, threads=threads) if threads else machine
