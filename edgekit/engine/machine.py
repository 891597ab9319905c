"""This machine as a profile, with the GPUs that the engine can use."""

from edgekit.engine.process import list_devices
from edgekit.profiles import detect
from edgekit.profiles.host import read_host
from edgekit.profiles.profile import Profile


def this_machine() -> Profile:
    return detect.describe(read_host(), list_devices())
