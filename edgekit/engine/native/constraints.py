"""What may restrict the next token: a GBNF grammar, or a JSON schema."""

from functools import lru_cache
from typing import TYPE_CHECKING, Protocol

import llama_cpp
import numpy as np

from edgekit.engine.native import log
from edgekit.engine.native.candidates import TokenIds, allowed_by
from edgekit.engine.native.model import Model
from edgekit.system.errors import EdgekitError

if TYPE_CHECKING:
    from llguidance import LLTokenizer


class Constraint(Protocol):
    def allows(self, token: int) -> bool: ...

    def allowed(self) -> TokenIds: ...

    def accept(self, token: int) -> None: ...

    def close(self) -> None: ...


class Grammar:
    def __init__(self, model: Model, gbnf: str) -> None:
        self._size = model.vocabulary_size
        self._sampler = llama_cpp.llama_sampler_init_grammar(model.vocabulary, gbnf.encode(), b"root")
        if not self._sampler:
            raise log.failure("parse the grammar", "Correct the grammar.")

    def allows(self, token: int) -> bool:
        return len(allowed_by(self._sampler, np.array([token]))) == 1

    def allowed(self) -> TokenIds:
        return allowed_by(self._sampler, np.arange(self._size))

    def accept(self, token: int) -> None:
        llama_cpp.llama_sampler_accept(self._sampler, token)

    def close(self) -> None:
        llama_cpp.llama_sampler_free(self._sampler)


class JsonSchema:
    def __init__(self, model: Model, compiled: str) -> None:
        from llguidance import LLMatcher  # here, because most runs never need it

        self._matcher = LLMatcher(_tokenizer(model), compiled, log_level=0)

    def allows(self, token: int) -> bool:
        return self._matcher.validate_tokens([token]) == 1

    def allowed(self) -> TokenIds:
        bias = self._matcher.compute_logit_bias()
        if self._matcher.is_error():  # it would allow only the end, and the JSON would pass for whole
            cause = self._matcher.get_error().partition("\n")[0]
            raise EdgekitError(f"The JSON schema could not be followed: {cause}. Simplify it.")
        return np.flatnonzero(np.frombuffer(bias, np.uint8))

    def accept(self, token: int) -> None:
        self._matcher.consume_token(token)

    def close(self) -> None:
        pass


@lru_cache(maxsize=1)
def _tokenizer(model: Model) -> "LLTokenizer":
    from llguidance.llamacpp import lltokenizer_from_vocab

    return lltokenizer_from_vocab(model.vocabulary)
