"""A release's session can be undone step by step, and resumed."""

from tests.golden.recorder import SMALL
from tests.golden.support import printed, printed_json, records
from tests.standins.parrot import turn
from tests.support import git


def test_each_step_is_undone(session, project):
    steps = [(path.suffix[1:], path.read_bytes()) for path in sorted(session.glob("undo/*"), reverse=True)]
    patch = session / "changes.patch"
    assert {kind for kind, _ in steps} == {"turn", "discard", "apply"}
    for kind, content in steps:
        assert printed_json("undo", session.name)["undone"] == kind
        if kind != "apply":
            assert (patch.read_bytes() if patch.exists() else b"") == content
    git(project, "add", "--all")
    assert git(project, "diff", "--cached") == b""


def test_a_follow_up_has_the_conversation_and_the_settings(session, parrot, tmp_path):
    model, log = parrot([turn("Hm.", "Nothing to add.")]), session / "session.jsonl"
    (tmp_path / "lent").mkdir()
    (tmp_path / "models").mkdir()
    (tmp_path / "models/explorer.gguf").symlink_to(model)
    before = log.read_text()
    printed("run", "Anything else?", "--resume", session.name, "--model", model, "--ctx", 16384, *SMALL)

    assert log.read_text().startswith(before)
    old, new = records(before), records(log.read_text().removeprefix(before))
    *_, earlier, settings = (record for record in old + new if record["type"] == "settings")
    assert settings.items() >= (earlier | {"model": str(model)}).items()
    (prompt,) = (record for record in new if record["type"] == "prompt")
    context = bytes(token for token in prompt["tokens"] if token < 256).decode()  # a parrot's first tokens are bytes
    said = [
        record.get("text") or record["output"] for record in old if record["type"] in ("task", "feedback", "result")
    ]
    assert [text for text in said if text.strip() not in context] == []
