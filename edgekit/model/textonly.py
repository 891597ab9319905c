"""The text-only guard: every refusal of vision input is decided and worded here."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from edgekit.system.errors import RefusedError

_MEDIA_SIGNATURE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|BM.{4}\x00{4}"
    rb"|RIFF.{4}(WEBP|AVI )|\x00.{3}ftyp|\x1aE\xdf\xa3",
    re.DOTALL,
)
_MEDIA_SUFFIX = r"\.(?:png|jpe?g|gif|webp|bmp|tiff?|heic|avif|mp4|mov|mkv|webm|avi)"
_INLINE_MEDIA = re.compile(r"data:(?:image|video)/[\w.+-]+;base64,[A-Za-z0-9+/]{16}", re.IGNORECASE)
_ATTACHED_MEDIA = re.compile(rf"(?:^|\s)@((?:\\ |\S)+{_MEDIA_SUFFIX})(?![\w/]|\.\w)", re.IGNORECASE)
# Terminals paste a dropped file as its absolute path, quoted or with escaped spaces.
_DROPPED_MEDIA = re.compile(
    rf"""(?P<quote>['"])?(?P<path>(?:file://|~)?/(?(quote).+|(?:\\ |\S)+){_MEDIA_SUFFIX})(?(quote)(?P=quote))""",
    re.IGNORECASE,
)


def refusal(subject: str, next_step: str) -> RefusedError:
    return RefusedError(
        f"{subject}. edgekit is text-only: the model's vision parts were never trained or evaluated. {next_step}"
    )


def is_media(leading_bytes: bytes) -> bool:
    return _MEDIA_SIGNATURE.match(leading_bytes) is not None


def check_not_media(path: Path, leading_bytes: bytes) -> None:
    if is_media(leading_bytes):
        raise refusal(f"{path} is an image or a video", "Give another file.")


def check_model(path: Path, metadata: Mapping[str, object], tensor_names: Iterable[str]) -> None:
    """Refuse a GGUF with vision parts. The header decides, since the file's name proves nothing."""
    if (
        metadata.get("general.architecture") == "clip"
        or metadata.get("general.type") == "mmproj"
        or any(key.startswith("clip.") for key in metadata)
    ):
        raise refusal(f"{path} is a vision projector (mmproj)", "Give the language model's own GGUF instead.")
    if any(name.startswith(("v.", "mm.")) for name in tensor_names):
        raise refusal(
            f"{path} has vision tensors built in, as Ollama's files do",
            "Use a text-only GGUF: `edgekit pull frognano` fetches one, and `edgekit convert` makes one.",
        )


def option_refusal(option: str) -> RefusedError:
    return refusal(f"{option} is not supported", "Run the command without it.")


def check_message(content: object) -> None:
    """Refuse a user's message that carries an image. Merely naming one is ordinary text."""
    next_step = "Describe it in words instead."
    if not isinstance(content, str):
        raise refusal("The message is not plain text", next_step)
    if _INLINE_MEDIA.search(content):
        raise refusal("The message holds an encoded image or video", next_step)
    if attached := _ATTACHED_MEDIA.search(content):
        raise refusal(f"{attached[1]} is an image or a video", next_step)
    if dropped := _DROPPED_MEDIA.fullmatch(content.strip()):
        raise refusal(f"{dropped['path']} is an image or a video", next_step)
