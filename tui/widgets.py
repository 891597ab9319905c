"""Small widgets that several screens use."""

from textual.content import Content
from textual.widgets import Static

from edgekit.system.display import printable


def plain(text: str, style: str = "") -> Content:
    """Outside text, which is never markup or a terminal escape."""
    return Content.styled(printable(text).expandtabs(4), style) if style else Content(printable(text).expandtabs(4))


def bar(share: float, cells: int) -> str:
    return ("█" * round(share * cells)).ljust(cells, "░")


class PlainText(Static):
    """Text shown exactly as given."""

    def __init__(self, text: str = "", *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(plain(text), id=id, classes=classes, markup=False)
        self.text = text
        self.display = bool(text)

    def show(self, text: str) -> None:
        if text != self.text:
            self.text = text
            self.display = bool(text)
            self.update(plain(text))


class KeyHints(Static):
    """Unlike a footer, it wraps, so that every key is still named in 80 columns."""

    def __init__(self, keys: dict[str, str]) -> None:
        pairs = (((key, "bold $text-accent"), f"\xa0{does}".replace(" ", "\xa0")) for key, does in keys.items())
        super().__init__(Content("  ").join(Content.assemble(*pair) for pair in pairs))
