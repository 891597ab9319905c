"""This machine as a profile, with the GPUs that the engine can use."""

from edgekit.engine.process import read_engine
from edgekit.profiles import detect
from edgekit.profiles.host import read_host
from edgekit.profiles.profile import Profile


def this_machine() -> Profile:
    host = read_host()
    return detect.with_settings(detect.describe(host, *read_engine()))
