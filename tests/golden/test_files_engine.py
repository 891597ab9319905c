"""A release's measurements still count for the model and the machine that they were made with."""

from tests.golden.scenarios.models import LAYOUT
from tests.golden.support import printed_json


def test_a_plan_uses_the_stored_measurement(restore, model):
    def decode_source():
        return printed_json("plan", model, "--profile", "laptop", *LAYOUT)["decode_source"]

    restore("profiles/laptop.toml")
    assert decode_source() == "predicted"
    restore("measurements.json")
    assert decode_source() == "measured"
