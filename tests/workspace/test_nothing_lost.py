"""The invariant of docs/sessions.md: no line that the user or the agent wrote becomes unreachable."""

import itertools
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from edgekit.session.store import write_ahead
from edgekit.session.store.folder import SessionFolder
from edgekit.session.working_copy import WorkingCopy
from edgekit.system.errors import EdgekitError
from tests.workspace import tracing
from tests.workspace.trees import read, write

NAMES = ["a", "b", "in/c", "in/deep/d", "ignored.log", "node_modules/e"]
FILLER = b"".join(b"filler %d\n" % number for number in range(8))
LINE = re.compile(rb"written \d+\.")
names = st.sampled_from(NAMES)
steps = st.sampled_from(["apply", "apply", "apply one", "undo", "undo", "redo", "redo", "discard"])
moments = st.integers(0, 330)  # system calls from the start of the journal's work


def lines_in(root):
    contents = (value for value in read(root).values() if isinstance(value, bytes))
    return {line for content in contents for line in LINE.findall(content)}


class Work(RuleBasedStateMachine):
    """Every write adds a line that no other write has. Nothing in here deletes one, so all must stay reachable."""

    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp()).resolve()
        os.environ["EDGEKIT_HOME"] = str(self.scratch / "home")
        self.numbers, self.by_user, self.by_agent = itertools.count(), set(), set()
        start = {name: self.line(self.by_user) + FILLER for name in NAMES[:3]}
        self.project = write(self.scratch / "project", start | {".gitignore": b"*.log\n"})
        self.folder = SessionFolder.new()
        self.copy = WorkingCopy(self.project, self.folder, with_history=None)

    def teardown(self):
        shutil.rmtree(self.scratch)

    def line(self, written):
        written.add(line := b"written %d." % next(self.numbers))
        return line + b"\n"

    def add_line(self, root, name, written, at_top):
        old = (root / name).read_bytes() if (root / name).exists() else FILLER
        write(root, {name: self.line(written) + old if at_top else old + self.line(written)})

    def step(self, name):
        if name == "apply one":
            self.copy.apply([0] if self.copy.patch.files else None)
        else:
            getattr(self.copy, name)()

    def in_another_process(self, name, calls, meanwhile=None):
        def action():
            commit = write_ahead.commit
            write_ahead.commit = lambda *arguments: (tracing.begin(), commit(*arguments))
            self.step(name)

        tracing.interrupted(action, calls, meanwhile)
        self.restart()

    @initialize(name=st.sampled_from(NAMES[:4]))
    def first_turn(self, name):
        self.agent_edits({name, "a"}, at_top=False)

    @rule(chosen=st.sets(st.sampled_from(NAMES[:4]), min_size=1), at_top=st.booleans())
    def agent_edits(self, chosen, at_top):
        self.copy.begin_turn()
        for name in sorted(chosen):
            self.add_line(self.copy.root, name, self.by_agent, at_top)
        self.copy.save()

    @rule(old=st.sampled_from(NAMES[:4]), new=names)
    def agent_moves(self, old, new):
        self.copy.begin_turn()
        root, tracked = self.copy.root, self.copy.workspace.files
        if (root / old).exists() and not (root / new).exists():
            write(root, {new: (content := (root / old).read_bytes()), old: None})
            self.copy.save()
            changed = {path for change in self.copy.patch.files for path in change.paths}
            assert new in changed or new in tracked or old not in changed, "a deletion without its other half"
            # Applying half of the patch may now take the user's lines out of the project, as they have asked.
            self.by_agent |= self.by_user & set(LINE.findall(content))
            self.by_user -= self.by_agent

    @rule(name=names, at_top=st.booleans())
    def user_edits(self, name, at_top):
        self.add_line(self.project, name, self.by_user, at_top)

    @rule(old=names, new=names)
    def user_moves(self, old, new):
        if (self.project / old).exists() and not (self.project / new).exists():
            write(self.project, {new: (self.project / old).read_bytes(), old: None})

    @rule(name=steps)
    def take_step(self, name):
        before = read(self.project)
        try:
            self.step(name)
        except EdgekitError:
            assert read(self.project) == before

    @rule(name=steps, calls=moments)
    def killed_step(self, name, calls):
        self.in_another_process(name, calls)

    @rule(name=steps, calls=moments, saved=names, at_top=st.booleans())
    def step_with_a_save(self, name, calls, saved, at_top):
        def save():
            with suppress(FileNotFoundError), (self.project / saved).open("rb") as file:
                old = file.read()
                line = self.line(self.by_user)
                (self.project / saved).write_bytes(line + old if at_top else old + line)

        self.in_another_process(name, calls, save)

    @rule()
    def restart(self):
        self.copy = WorkingCopy(self.project, self.folder, with_history=None)

    @invariant()
    def every_line_is_reachable(self):
        folder, in_project = self.folder, lines_in(self.project)
        steps = map(lines_in, (folder.undo, folder.redo, folder.earlier))
        assert self.by_user - in_project - lines_in(folder.kept) == set()
        assert self.by_agent.difference(in_project, LINE.findall(folder.read_patch()), *steps) == set()
        assert list(self.project.rglob(".edgekit-*")) == []


@pytest.mark.slow
@tracing.needs_ptrace
def test_no_written_line_becomes_unreachable(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no kill can tell
    # No shrinking: it takes five minutes, and 25 steps can be read as they are.
    examples = int(os.environ.get("EDGEKIT_TEST_EXAMPLES", "25"))
    run_state_machine_as_test(
        Work, settings=settings(max_examples=examples, stateful_step_count=25, phases=[Phase.generate])
    )
