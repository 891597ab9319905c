"""Which tests `make check` leaves out, besides those that carry the `slow` mark themselves."""

import inspect

_FIXTURES = {"parrot", "make_speaker", "smollm2_checkpoint", "llama_folder"}  # the real engine, or real weights
_FILES = {
    *("cli/test_hardware.py", "profiles/test_published.py", "quant/test_budget.py"),  # full-size twins, or the engine
    *("bundle/test_wheels.py", "evaluation/test_grading.py"),  # downloads; many sandboxes
    *("tui/test_guided.py", "tui/test_review.py", "tui/test_screens.py", "tui/test_steering.py"),
}


def uses_docker(item):
    return "docker" in item.fixturenames or (hasattr(item, "callspec") and item.callspec.params.get("kind") == "docker")


def is_slow(item):
    folder, name = item.path.parent.name, item.path.name
    return (
        name.endswith("_engine.py")
        or f"{folder}/{name}" in _FILES
        or not _FIXTURES.isdisjoint(item.fixturenames)
        or "twins" in inspect.signature(item.function).parameters  # `twin_shapes` reads only their headers
        or uses_docker(item)
    )
