"""Run a converted file in llama.cpp, to compare it with the libraries that it came from."""

import numpy as np

from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Load, Logits, Tokenize

TOKENS = tuple(int(token) for token in np.random.default_rng(0).integers(3, 600, 48))
AWKWARD_TEXTS = (
    "def f(x):\n\treturn x**2  # I'LL don't\r\n\r\n",
    "   leading, trailing   \n\n\n    ",
    "naïve café 漢字 🦙 नमस्ते 1234567 3.14e-10",
    "<|im_start|>user\nhi<|im_end|>",
)


def ask(path, *requests):
    with EngineProcess() as process:
        process.call(Load(path, context=256, threads=2, ubatch=16))
        return [process.call(request) for request in requests]


def engine_logits(path, tokens=TOKENS):
    return ask(path, Logits(tuple(tokens)))[0]


def engine_tokens(path, texts=AWKWARD_TEXTS):
    return ask(path, *(Tokenize((text,)) for text in texts))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
