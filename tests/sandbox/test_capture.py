import pytest

from edgekit.sandbox.base import Output, ignore_output
from edgekit.sandbox.capture import OutputBuffer


def captured(data, chunk):
    ends = OutputBuffer(ignore_output)
    for start in range(0, len(data), chunk):
        ends.add(data[start : start + chunk])
    return ends.output()


@pytest.mark.parametrize("chunk", [1, 3, 65_536])
@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"a\n\r1%\r50%\r100%\nb", "a\n100%\nb"),
        (b"1%\r50%\r100%\r", "100%\r"),
        (b"1%\r50%\r100%\r\nb\r\n", "100%\r\nb\r\n"),
        (b"a\r\nb\r\r\nc\r\n", "a\r\nb\r\r\nc\r\n"),
        (b"/bin/sh\r: bad interpreter\n", "/bin/sh\r: bad interpreter\n"),
    ],
)
def test_only_a_redrawn_line_loses_its_earlier_frames(data, text, chunk):
    assert captured(data, chunk) == Output(text, 0)


@pytest.mark.parametrize("chunk", [100, 65_536])
def test_frames_do_not_use_up_the_room_for_output(chunk):
    bar = b"".join(b"\r%s %d" % (b"#" * 300, frame) for frame in range(1, 501))
    assert captured(b"start" + b"\n" + bar + b"\nwarning\n" + bar, chunk) == Output(
        f"start\n{'#' * 300} 500\nwarning\n{'#' * 300} 500", 0
    )


def test_one_endless_line_keeps_both_ends():
    output = captured(b"a" + b"x" * 10**6 + b"z", 10_000)
    assert (output.text[0], output.text[-1], len(output.text) + output.omitted_bytes) == ("a", "z", 10**6 + 2)
    assert len(output.text) == 65_536
