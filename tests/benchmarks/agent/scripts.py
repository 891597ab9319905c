"""Scripted sessions: model-written work on source files of llama-cpp-python, which are copied at run time."""

import importlib.util
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.standins.parrot import turn, xml_call
from tests.support import commit_all

_PACKAGE = Path(importlib.util.find_spec("llama_cpp").origin).parent
_FILES = ("llama_cache.py", "llama_speculative.py", "llama_tokenizer.py", "_logger.py", "_utils.py")


@dataclass(frozen=True)
class Turn:
    kind: str  # "block edit" and "rewrite" are the copy-heavy ones
    thought: str
    answer: str = ""
    calls: tuple[tuple[str, dict], ...] = ()

    @property
    def text(self):
        return turn(self.thought, self.answer + "\n".join(xml_call(name, **given) for name, given in self.calls))


def write_project(folder):
    folder.mkdir()
    for name in _FILES:
        shutil.copy(_PACKAGE / name, folder)
    commit_all(folder)
    return folder


def _changed(text, *replacements):
    for old, new in replacements:
        assert old in text, old
        text = text.replace(old, new)
    return text


def _edit(kind, thought, name, after, first, last, *replacements):
    """Replaces the lines from the one with `first` to the one with `last`, both found after `after`."""
    source = (_PACKAGE / name).read_text()
    start = source.rfind("\n", 0, source.index(first, source.index(after))) + 1
    old = source[start : source.index("\n", source.index(last, start))]
    given = {"file_path": name, "old_string": old, "new_string": _changed(old, *replacements)}
    return Turn(kind, thought, calls=(("Edit", given),))


def _call(thought, name, **given):
    return Turn("other", thought, calls=((name, given),))


def cache_session():
    """Each task with its turns: a fix, then a follow-up that adds a test."""
    cache = "llama_cache.py"
    fix = [
        _call("I should find where the caches print and evict.", "Bash", command="grep -n 'print(\\|^class' *cache.py"),
        _call("Both classes are in one file. Let me read it before changing anything.", "Read", file_path=cache),
        _edit(
            "block edit",
            "Three debugging prints are left in the disk cache. They can simply go.",
            *(cache, "class LlamaDiskCache", "def __setitem__", "trim"),
            ('        print("LlamaDiskCache.__setitem__: called", file=sys.stderr)\n', ""),
            ('            print("LlamaDiskCache.__setitem__: set", file=sys.stderr)\n', ""),
            ('\n        print("LlamaDiskCache.__setitem__: trim", file=sys.stderr)', ""),
        ),
        _edit(
            "small edit",
            "Nothing uses sys any more.",
            *(cache, "", "import sys", "import time"),
            ("import sys\n", ""),
        ),
        _edit(
            "block edit",
            "Eviction can remove the entry that was just stored. Keeping at least one entry avoids that.",
            *(cache, "class LlamaRAMCache", "def __setitem__", "popitem"),
            ("len(self.cache_state) > 0", "len(self.cache_state) > 1"),
        ),
        _call("Now a quick check that it still compiles.", "Bash", command="python -m py_compile llama_cache.py"),
        Turn(
            "other",
            "It compiles, and both requests are dealt with.",
            "The disk cache no longer prints to stderr, and the import that only served those messages is gone. "
            "The RAM cache now keeps its newest entry even when that entry alone is over the capacity.",
        ),
    ]
    test = (
        "import ast\nfrom pathlib import Path\n\n\ndef test_caches_do_not_print():\n"
        '    tree = ast.parse(Path("llama_cache.py").read_text())\n'
        "    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}\n"
        '    assert "print" not in names\n'
    )
    follow_up = [
        _call(
            "Importing the module needs the native library, so a check of the syntax tree is the cheapest test.",
            "Write",
            file_path="test_quiet.py",
            content=test,
        ),
        Turn("other", "That is all that was asked.", "I added a test that fails if a print call comes back."),
    ]
    return [
        ("Stop the disk cache from printing, and make the RAM cache keep its newest entry.", fix),
        ("Add a regression test for the printing.", follow_up),
    ]


def logger_session():
    logger, draft = "_logger.py", "llama_speculative.py"
    rewritten = _changed(
        (_PACKAGE / logger).read_text(),
        ('text.decode("utf-8")', 'text.decode("utf-8", errors="replace")'),
        ("    # TODO: Correctly implement continue previous log\n", ""),
    )
    work = [
        Turn(
            "other",
            "Two small files are involved, so I will read both at once.",
            calls=(("Read", {"file_path": logger}), ("Read", {"file_path": draft})),
        ),
        Turn(
            "rewrite",
            "A message can end inside a character, and then decoding raises. The file is short, so I will rewrite it.",
            calls=(("Write", {"file_path": logger, "content": rewritten}),),
        ),
        _edit(
            "block edit",
            "For the second request, walking the matches backwards gives the most recent one first.",
            *(draft, "", "# Convert ngram to", "return input_ids[start_idx:end_idx]"),
            ("for idx in match_indices:", "for idx in match_indices[::-1]:"),
        ),
        _call("Let me look over the result.", "Bash", command="git diff --stat"),
        Turn(
            "other",
            "Only the two files changed.",
            "Broken UTF-8 in a native log message is now shown with replacement characters instead of raising, "
            "and prompt lookup prefers the latest match, which is usually the more relevant one.",
        ),
    ]
    return [("Logging crashes on broken UTF-8. Fix that, and make prompt lookup prefer the latest match.", work)]


def explaining_session():
    """Nothing to copy: speculation can only lose here."""
    answer = (
        "Speculative decoding trades spare arithmetic for fewer passes over the weights. On most hardware a single "
        "token is limited by memory bandwidth, so scoring several positions together costs little more than scoring "
        "one. A cheap source proposes what might come next, the large model checks all of the proposals in one pass, "
        "and everything up to the first disagreement is kept. The output does not change, because each token is still "
        "drawn from the large model's own distribution. The gain depends on how often the proposals are right: it is "
        "high when the model is repeating code that it has seen, and close to nothing when it is writing fresh prose."
    )
    thought = "This is a general question, so no file needs to be read. A short paragraph should be enough."
    return [("In general terms, why does speculative decoding help?", [Turn("other", thought, answer)])]


def tokenizer_session():
    name = "llama_tokenizer.py"
    work = [
        _call("The tokenizers should all be in one file, so I will start there.", "Read", file_path=name),
        _edit(
            "block edit",
            "Both directions drop what they cannot convert. Decoding should leave a mark.",
            *(name, "class LlamaTokenizer", "def encode", "def from_ggml_file"),
            ('.decode("utf-8", errors="ignore")', '.decode("utf-8", errors="replace")'),
        ),
        _edit(
            "block edit",
            "The new error hides the original one, and its two sentences run together.",
            *(name, "class LlamaHFTokenizer", "def from_pretrained", "return cls(hf_tokenizer)"),
            ("except ImportError:", "except ImportError as error:"),
            ('`HFTokenizer`."', '`LlamaHFTokenizer`. "'),
            ('transformers`."\n            )', 'transformers`."\n            ) from error'),
        ),
        Turn(
            "other",
            "Nothing else was asked for.",
            "Bytes that are not valid UTF-8 now come back as replacement characters, so a cut-off token is visible. "
            "A missing transformers package is reported with its cause, and under the class's real name.",
        ),
    ]
    return [("Make decode() show broken bytes, and improve the error for a missing transformers.", work)]


def descriptors_session():
    name = "_utils.py"
    work = [
        _call("I need to see where the descriptors are swapped.", "Bash", command="grep -ln dup2 *.py"),
        _call("Only the utilities do it.", "Read", file_path=name),
        _edit(
            "block edit",
            "Text that is still buffered would go to the wrong place. It must be flushed before the swap back.",
            *(name, "", "def __exit__", "self.os.close(self.old_stderr_fileno)"),
            (
                "        self.sys.stdout = self.old_stdout\n",
                "        self._flush()\n        self.sys.stdout = self.old_stdout\n",
            ),
        ),
        _edit(
            "small edit",
            "Now the helper itself.",
            *(name, "", "def __init__", "self.disable = disable"),
            (
                "= disable",
                "= disable\n\n    def _flush(self):\n        self.sys.stdout.flush()\n        self.sys.stderr.flush()",
            ),
        ),
        Turn("other", "The change is complete.", "Both streams are now flushed before the real descriptors return."),
    ]
    return [("Suppressed output sometimes appears after the block ends. Find out why, and fix it.", work)]


UNTUNED = {"tokenizer": tokenizer_session, "descriptors": descriptors_session}  # never tune drafting on these
SESSIONS = {"cache": cache_session, "logger": logger_session, "explaining": explaining_session} | UNTUNED
