"""Find a note such as `// rest unchanged`, which a model writes in place of text that it should have copied."""

import re

from edgekit.agent.tools.output import OMISSION

_LONGEST_LINE = 200
# A comment's opener, or a bracket or an ellipsis at the start of a line. `...rest` is JavaScript.
_COMMENT = re.compile(r"(?:^|(?<=[\s{]))(?:#+|//+|/\*+|<!--|--|\(\*|\{-)|^(?:[;%!\[(]|' |rem\b|(?=\.\.\. |…))")
_WORD = re.compile(r"\w+")
_ELLIPSIS = re.compile(r"\.\.\.|…")

# These are matched against all of a comment's words, so that "the rest of the file is binary" stays a comment.
_CODE = (
    r"(?:code|file|contents?|implementation|logic|body|functions?|methods?|class(?:es)?|module|component|script"
    r"|imports|tests|styles|config(?:uration)?|template|document|lines)"
)
_OTHER = r"(?:existing|previous|original|remaining|other|unchanged)"
_SAME = (
    r"(?:(?:is|are|remains?|stays?|kept|left) )?"
    r"(?:unchanged|unmodified|untouched|(?:the )?same(?: as before)?|as before|as is|omitted|truncated)"
)
_REST = r"(?:rest|remainder)"
_OTHER_CODE = rf"(?:{_REST} of (?:the |your |this )?|{_OTHER} )(?:\w+ ){{0,2}}{_CODE}"
_PLACEHOLDER = re.compile(
    rf"(?:(?:the|all|your|keep|keep the) )?(?:"
    rf"(?:{_REST}|everything else|{_OTHER_CODE})(?: above| below)? {_SAME}"
    rf"|{_OTHER_CODE} (?:goes |go )?here"
    rf"|(?:{_REST} of (?:the |your )?(?:code|file|implementation)|(?:existing|unchanged) code)"
    rf"|(?:code|implementation|body|lines \d+ (?:to )?\d+) {_SAME}"
    rf"|(?:\w+ ){{0,5}}(?:omitted|truncated|unchanged) for brevity"
    r"|(?:其余|其他|其它|剩余|原有)(?:代码|内容|部分)(?:保持)?(?:不变|省略)"
    r")"
)
# Beside an ellipsis, fewer words are enough.
_ELIDED = re.compile(
    rf"(?:the )?(?:{_OTHER_CODE}|(?:{_REST} of|existing|unchanged)(?: \w+){{1,3}}|{_REST}|(?:\w+ ){{0,4}}{_SAME})"
)


def find_placeholder(new: str, old: str) -> str | None:
    """The first line of `new` that says that text was left out, unless `old` has that line too."""
    known = {line.strip() for line in old.splitlines()}
    for line in map(str.strip, new.splitlines()):
        if line not in known and _is_placeholder(line):
            return line
    return None


def _is_placeholder(line: str) -> bool:
    if OMISSION.search(line):
        return True
    if len(line) > _LONGEST_LINE:
        return False
    line = line.lower()
    for opener in _COMMENT.finditer(line):
        comment = line[opener.end() :]
        words = " ".join(_WORD.findall(comment))
        if _PLACEHOLDER.fullmatch(words) or (_ELLIPSIS.search(comment) and _ELIDED.fullmatch(words)):
            return True
    return False


def check_no_placeholder(text: str, old: bytes) -> None:
    if line := find_placeholder(text, old.decode("utf-8-sig", errors="replace")):
        raise ValueError(
            f"Nothing was changed: the line {line[:100]!r} stands for text that was left out, and would be saved "
            "as it is. Give the real text, or use Edit on only the lines that change."
        )
