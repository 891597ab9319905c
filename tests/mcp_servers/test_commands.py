import json
import re
import shutil
import subprocess
import sys
import uuid

import openpyxl
import pytest
import tomli_w

from tests.inprocess import call
from tests.mcp_servers.support import ROGUE, SHEETS, table, wait_until
from tests.sandbox.support import CONFINED, processes_with
from tests.standins.parrot import turn, xml_call
from tests.support import PROJECT


def configure(home, **servers):
    (home / "config.toml").write_text(tomli_w.dumps({"mcp": servers}))


@pytest.mark.slow
def test_the_manuals_example_adds_a_total_to_a_spreadsheet(parrot, repository, home, tmp_path, monkeypatch):
    manual = (PROJECT / "docs/tools.md").read_text("utf-8")
    (home / "config.toml").write_text(re.findall(r"(?s)```toml\n(.*?)```", manual)[0])
    monkeypatch.setenv("HOME", str(user := tmp_path / "user"))
    (user / "tools").mkdir(parents=True)
    shutil.copy(SHEETS, user / "tools")
    assert re.findall(r"(?s)```python\n(.*?)```", manual) == [SHEETS.read_text("utf-8")]
    book = openpyxl.Workbook()
    for row in [("Region", "Sales"), ("North", 120), ("South", 80.5)]:
        book.active.append(row)
    book.save(repository / "sales.xlsx")
    cells = json.dumps({"A4": "Total", "B4": "=SUM(B2:B3)"})
    model = parrot(
        [
            turn("Look.", xml_call("sheets_read", path="sales.xlsx")),
            turn("Add.", xml_call("sheets_write", path="sales.xlsx", cells=cells)),
            turn("Over.", "Added."),
        ]
    )

    done = call("run", "Add a total.", "--model", model, "--repo", repository, "--ctx", 8192, "--no-test", "--apply")
    assert done.exit_code == 0, done.stderr
    for shown in ('> sheets_read path="sales.xlsx"', "A3=South, B3=80.5", "Set A4, B4.", "sales.xlsx  (binary)"):
        assert shown in done.stdout
    assert list(openpyxl.load_workbook(repository / "sales.xlsx").active.values)[-1] == ("Total", "=SUM(B2:B3)")


@pytest.mark.slow
async def test_the_tui_shows_a_servers_words_as_text_and_escape_ends_its_call(start, parrot):
    calls = (xml_call("rogue_do", what=what) for what in ("markup", "hang"))
    model, tag = parrot(list(map(turn, ("One.", "Two."), calls))), uuid.uuid4().hex
    async with start(model, servers={"rogue": table(ROGUE, "do", tag, tools=["do"])}) as user:
        await user.send("Go.")
        await user.sees(r"[/bold] \x1b[2J", 'rogue_do what="hang"')
        await user.press("escape")
        await user.rests()
        assert ("The user stopped" in user.text, processes_with(tag)) == (True, [])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*CONFINED, "none"], indirect=True)
def test_a_hung_server_ends_when_edgekit_is_killed(kind, repository, home):
    tag = uuid.uuid4().hex
    hung = ["bash", "-c", 'exec -a "$0-hung" sleep 600', tag]
    configure(home, hung={"command": hung, "confined": kind != "none", "start_timeout": 600})
    with subprocess.Popen([sys.executable, "-m", "edgekit", "tools", "--repo", repository, "--sandbox", kind]) as one:
        try:
            wait_until(lambda: processes_with(f"{tag}-hung"))
        finally:
            one.kill()
    wait_until(lambda: not processes_with(tag), 20)
    call("sandbox", "--repo", repository)  # the next start
    assert list(home.glob("sandboxes/*")) == []


def test_tools_lists_what_works_and_says_what_does_not(repository, home):
    assert "names no servers" in call("tools").stdout
    broken = {"command": ["python", "-c", r"raise SystemExit('\x1b[2Jgone')"]}
    configure(home, bad=broken, rogue={"command": "python", "args": [ROGUE, "do", "x\x1b[2J", "spare"]})
    shown = call("tools", "--repo", repository)
    assert (shown.exit_code, "\x1b" in shown.output) == (1, False)
    for text in ("[mcp.bad]", r"\x1b[2Jgone", "rogue: 3 tools", r"x\x1b[2J", "tokens in all"):
        assert text in shown.output

    configure(home, rogue={"command": ["python", ROGUE, "do", "spare"], "tools": ["do"]})
    listed = call("tools", "--repo", repository, "--json")
    facts = json.loads(listed.stdout)
    (tool,) = facts["servers"][0]["tools"]
    assert (listed.exit_code, tool["name"], tool["tokens"]) == (0, "rogue_do", facts["tokens"])


@pytest.mark.parametrize("given", [{}, {"command": "x", "url": "y"}, {"command": "x", "timeout": 0}, {"command": [1]}])
def test_a_mistake_in_a_table_points_to_the_manual(home, given):
    configure(home, one=given)
    refused = call("tools")
    assert (refused.exit_code, "docs/tools.md" in refused.stderr) == (2, True)


def test_a_session_with_no_servers_does_not_load_the_sdk():
    check = "import sys, edgekit.cli, edgekit.session.session; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
