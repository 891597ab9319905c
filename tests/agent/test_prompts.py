"""What the model is given, whatever its backend."""

from dataclasses import replace

import pytest

from edgekit.chat.backend import ContextFullError
from edgekit.model import catalog
from edgekit.model.header import read_header
from tests.agent.support import DONE


def test_a_task_too_long_is_refused_with_both_numbers_and_nothing_changes(scripted_session):
    with scripted_session(context=4096) as session:
        with pytest.raises(ContextFullError, match=r"5,\d{3} tokens.*4,096"):
            session.do("word" * 5000)
        session.do("Short.", DONE)
        assert "wordword" not in session.backend.last_prompt


@pytest.mark.parametrize("saved_as", ["plain", "windows"])
def test_agents_md_is_in_the_system_prompt(scripted_session, repository, saved_as):
    name, content = (
        ("AGENTS.md", b"Use tabs.\nBe kind.\n")
        if saved_as == "plain"
        else ("agents.MD", b"\xef\xbb\xbfUse tabs.\r\nBe kind.")
    )
    (repository / name).write_bytes(content)
    (repository / ".gitignore").write_text("*.MD")
    with scripted_session() as session:
        session.do("Go.", DONE)
        assert session.backend.requests[-1].messages[0].content.endswith("from AGENTS.md:\nUse tabs.\nBe kind.")


@pytest.mark.parametrize(
    ("write", "warning"),
    [
        (lambda path: path.write_text("A rule.\n" * 5000), "Only the first"),
        (lambda path: path.write_text("A rule.", "utf-16"), "UTF-8"),
        (lambda path: path.symlink_to("/etc/passwd"), "outside the repository"),
    ],
)
def test_an_agents_md_that_cannot_all_be_used_is_reported(scripted_session, repository, write, warning):
    write(repository / "AGENTS.md")
    with scripted_session(context=4096) as session:
        session.do("Go.", DONE)
        assert warning in session.warnings[-1]
        assert session.history.context_tokens < 800 + 4096 / 10 + 60
        assert "root:" not in session.backend.last_prompt


def test_another_model_is_sampled_as_its_file_says(header_only):
    header = read_header(header_only)
    advice = {"general.sampling.temp": 0.30000001, "general.sampling.top_k": 7, "general.sampling.top_p": "high"}
    assert catalog.defaults_for(replace(header, metadata=advice)).sampling == catalog.Sampling(0.3, 0.95, 7)
