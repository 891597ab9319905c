import hashlib
import shutil
from threading import Event

import pytest

from edgekit.model import pull, store
from edgekit.system.errors import RefusedError
from edgekit.system.progress import Progress
from edgekit.tui.dialogs import ChoiceScreen
from edgekit.tui.review import ReviewScreen
from edgekit.tui.welcome import WelcomeScreen
from tests.inprocess import hub_cache  # noqa: F401 (fixture)
from tests.support import write_small_gguf
from tests.tui.support import READY, WRITING


async def test_the_first_start_says_what_to_expect_and_remembers_a_local_file(scripted, header_only, tmp_path):
    model = shutil.copy(header_only, tmp_path / "my modèle.gguf")
    async with scripted(model=None) as user:
        await user.sees("This machine:", "GB (recommended)", "of context", "tokens/s (predicted)", " bits ")
        await user.press("down", "enter")
        await user.enter(str(write_small_gguf(tmp_path / "a.gguf", "clip")))
        await user.sees("vision projector")
        user.app.focused.value = ""
        await user.enter(str(write_small_gguf(tmp_path / "b.gguf")))
        await user.sees("no chat template", "This machine:")
        await user.press("down", "enter")
        await user.enter(f"'{model}' ")
        await user.rests()
    assert store.resolve(None) == model


async def test_a_download_shows_progress_and_can_be_stopped_or_fail_and_be_tried_again(
    scripted, header_only, monkeypatch
):
    def endless(on_progress):
        while not Event().wait(0.01):
            on_progress(Progress("Downloading", 37, 100))

    def absent(_on_progress):
        raise RefusedError("The repository has no such file.")

    attempts = iter([endless, absent, lambda _: header_only])
    monkeypatch.setattr(pull, "download", lambda *given: next(attempts)(given[-1]))
    async with scripted(model=None) as user:
        await user.sees("This machine:")
        await user.press("enter")
        await user.sees("Downloading", "37%")
        await user.press("escape")
        await user.sees("Stopped.")
        await user.press("enter")
        await user.sees(WelcomeScreen, "has no such file")
        await user.press("enter")
        await user.sees(READY)


@pytest.mark.parametrize("is_damaged", [False, True])
async def test_an_installed_download_is_hashed_and_fetched_again_only_if_damaged(
    scripted, header_only, tmp_path, monkeypatch, is_damaged
):
    content = header_only.read_bytes()
    blob = tmp_path / hashlib.sha256(content).hexdigest()
    blob.write_bytes(content[:-1] + b"!" if is_damaged else content)
    (cached := tmp_path / "cached.gguf").symlink_to(blob)
    monkeypatch.setattr(store, "installed", lambda *_: cached)
    monkeypatch.setattr(pull, "download", lambda *_: header_only)
    async with scripted(model=None) as user:
        await user.sees("This machine:", "Use FrogNano")
        await user.press("enter")
        await user.sees(READY)
        assert user.session.header.path == (header_only if is_damaged else cached)


async def test_a_given_model_that_cannot_load_ends_the_app_with_the_reason(scripted, tmp_path):
    async with scripted(model=write_small_gguf(tmp_path / "a.gguf")) as user:
        await user.until(lambda: user.app.return_value)
    assert "no chat template" in str(user.app.return_value)


async def test_resume_brings_back_a_session_with_its_past_its_patch_and_its_history(scripted, repository):
    async with scripted(*WRITING[:2]) as user:
        await user.send("Write a note.")
        await user.sees(ReviewScreen)
    async with scripted(WRITING[2]) as user:
        await user.rests()
        await user.press("up")
        assert user.typed == "Write a note."
        await user.press("down")
        await user.send("!touch other")
        await user.send("/resume nothing")
        await user.sees("There is no session 'nothing'")
        await user.send("/resume")
        await user.sees(ChoiceScreen, "(unapplied) Write a note.")
        await user.press("enter")
        await user.sees("The session is resumed.", "✓ Write note.txt", "Written.", "are saved, not applied")
        await user.send("/apply")
        await user.send("More?")
        await user.sees("Nothing more.")
        await user.send("/copy")
        await user.until(lambda: user.app.clipboard == "Nothing more.")
    assert (repository / "note.txt").read_text() == "kept"
    assert [bool(session.copy.patch_file) for session in user.app.close_sessions()] == [True, False]


async def test_a_model_on_this_machine_is_offered_by_name(scripted, header_only):
    (model := store.local_path("mine.gguf")).parent.mkdir()
    shutil.copy(header_only, model)
    async with scripted(model=None) as user:
        await user.sees("Use mine.gguf")
        await user.press("down", "enter")
        await user.sees(READY)
        assert user.session.header.path == model
