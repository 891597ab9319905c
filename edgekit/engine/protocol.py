"""Messages to and from the child. It answers a request with any number of updates, then `Finished` or `Failed`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from edgekit.engine.reasoning import THINK_TAGS, ReasoningTags
from edgekit.model.catalog import Sampling
from edgekit.profiles.memory import Buffers
from edgekit.system.progress import Progress

Result = TypeVar("Result")
FinishReason = Literal["stop", "length", "cancelled"]
Importance = Mapping[str, NDArray[np.float32]]  # tensor name to the mean square of each input column


class EngineRequest(Generic[Result]):
    """A request to the child, whose answer is a `Result`."""


@dataclass(frozen=True)
class Loaded:
    context: int
    special_tokens: tuple[str, ...]
    bos_text: str
    eos_text: str
    adds_bos: bool
    vocabulary_size: int = 0


@dataclass(frozen=True)
class Load(EngineRequest[Loaded]):
    path: Path
    context: int
    threads: int
    ubatch: int
    kv_type: str = "f16"
    device: str | None = None
    gpu_layers: int = 0  # as llama.cpp counts them
    mmap: bool = True
    instrumented: bool = False  # keep every token's logits, and allow graph hooks
    flash_attention: bool = True
    op_offload: bool = True  # for a prompt, copy the matrices that are in RAM to the GPU in turn
    warmup_tokens: int = 0  # run at once, so that memory allocated on first use is allocated during the load
    mtp: bool = False  # draft with the file's MTP block
    sequences: int = 1  # how many replies to one prompt can be decoded at once. Only one with `mtp`


@dataclass(frozen=True)
class DryLoad(EngineRequest[Buffers]):
    """Get the buffer sizes that this load would allocate. No weights are read."""

    load: Load


@dataclass(frozen=True)
class PeakMemory:
    ram_bytes: int
    gpu_bytes: int  # without what the driver took before the load


@dataclass(frozen=True)
class ReadPeakMemory(EngineRequest[PeakMemory]):
    """Get the peak memory use, including a draft's verification. Needs a loaded model, and clears its cache."""


@dataclass(frozen=True)
class Tokenize(EngineRequest[list[int]]):
    pieces: tuple[str, ...]  # tokenized apart, so that no token spans two. An empty first one marks a continuation


@dataclass(frozen=True)
class Generation:
    tokens: tuple[int, ...]  # as sampled, without the end-of-turn token
    finish: FinishReason
    prompt_tokens_evaluated: int
    prefill_seconds: float
    tokens_decoded: int
    decode_seconds: float
    first_token_seconds: float = 0
    drafted: int = 0  # draft tokens evaluated
    accepted: int = 0  # draft tokens that were then sampled


@dataclass(frozen=True)
class StateFile:
    path: Path
    max_bytes: int


@dataclass(frozen=True)
class SaveState(EngineRequest[bool]):
    """Save the context's state. The answer is False if there is no room."""

    file: StateFile
    for_prompt: Sequence[int] = ()  # first drop what this prompt could not use


@dataclass(frozen=True)
class SharedPrefix:
    """The start of a prompt that other conversations share. If it has to be prefilled, its state is saved."""

    length: int
    file: StateFile


@dataclass(frozen=True)
class Generate(EngineRequest[Generation]):
    prompt: Sequence[int]  # the whole transcript; only what the cache lacks is evaluated
    max_tokens: int  # 0 only fills the cache
    sampling: Sampling
    seed: int | None = None
    grammar: str | None = None  # for what follows the reasoning
    json_schema: str | None = None  # likewise, and compiled. Beside a grammar, the reply follows either
    stop_at_eos: bool = True  # False ignores end tokens, for benchmarks
    end_tokens: tuple[int, ...] = ()  # besides the vocabulary's own
    starts_in_reasoning: bool = False
    reasoning_tags: ReasoningTags = THINK_TAGS
    thinking_budget: int | None = None  # tokens, after which the reasoning is closed
    speculate: bool = False
    lookup_texts: tuple[str, ...] = ()  # for prompt lookup: what the reply may copy, but the prompt spells differently
    call_markup: tuple[tuple[str, ...], ...] = ()  # for each tool, the markup around the values of a call
    saved_states: tuple[Path, ...] = ()  # tried in order; each is used if it shortens the prefill
    shared_prefix: SharedPrefix | None = None
    checkpoint_at: int | None = None  # where the next prompt may well depart from this one
    resumed: int = 0  # how many of the prompt's last tokens are the reply so far
    ends_with_code: bool = False  # the reader may cancel at the end of a code block
    later_seeds: tuple[int | None, ...] = ()  # with which the same request may be made again
    chance_of_later: float = 0  # that such a request is made


@dataclass(frozen=True)
class DecodeAhead(EngineRequest[None]):
    """Whether to go on between requests with the replies for the last `later_seeds`."""

    is_on: bool


@dataclass(frozen=True)
class Logits(EngineRequest[NDArray[np.float32]]):
    """Get the logits for the token after `prompt`."""

    prompt: tuple[int, ...]


@dataclass(frozen=True)
class AllLogits(EngineRequest[NDArray[np.float32]]):
    """Get the logits after each of these tokens, which are at most a micro-batch. Needs an instrumented load."""

    tokens: tuple[int, ...]
    clear_cache: bool  # otherwise the tokens follow those of the last request


@dataclass(frozen=True)
class Sublayer:
    """A stretch of the graph, such as one feed-forward, that only the residual stream enters and leaves."""

    start: str | None  # the node that holds the stream before it; None for the first, which looks up the tokens
    end: str | None  # None for the last, which gives the logits
    groups: tuple[tuple[str, ...], ...]  # its matrices in order, with those that share an input together
    adds_last: bool  # whether the last matrix's product is simply added to the stream
    needs_outputs: bool  # whether llama.cpp runs it only for the tokens whose logits are asked for


@dataclass(frozen=True)
class ListSublayers(EngineRequest[list[Sublayer]]):
    """Read the model's structure from its graph, without computing it. Needs an instrumented load on the CPU."""


@dataclass(frozen=True)
class Activations:
    squares: Importance  # for each matrix, summed over the tokens
    streams: NDArray[Any]  # BF16: nodes, tokens, hidden


@dataclass(frozen=True)
class RecordActivations(EngineRequest[Activations]):
    """Get the squares of each matrix's inputs, and the residual stream at these nodes."""

    tokens: tuple[int, ...]
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class RoundedMatrix:
    name: str
    type: str
    path: Path


@dataclass(frozen=True)
class SublayerResult:
    inputs: NDArray[np.float32] | None  # of the matrix
    stream: NDArray[np.float32] | None


@dataclass(frozen=True)
class RunSublayer(EngineRequest[SublayerResult]):
    """Compute one sublayer, with some matrices rounded. Needs an instrumented load on the CPU."""

    tokens: tuple[int, ...]
    sublayer: Sublayer
    stream: NDArray[np.float32] | None  # at its start
    rounded: tuple[RoundedMatrix, ...] = ()
    matrix: str | None = None  # its inputs are returned, and its product counts as zero
    to_end: bool = True  # otherwise it stops at the matrix, and returns no stream


@dataclass(frozen=True)
class MeasureSensitivity(EngineRequest[float]):
    """Get the mean KL divergence on at most a micro-batch of tokens, when matrices err as rounded ones would."""

    tokens: tuple[int, ...]
    errors: Mapping[str, NDArray[np.float32]]  # for each matrix, the root mean square error of each row's weights
    streams: tuple[str, ...] = ()  # nodes that hold the residual stream, which shows the attention sinks
    start: str | None = None  # one of them, before all of the matrices; only on a CPU


@dataclass(frozen=True)
class StockTensorTypes(EngineRequest[dict[str, str]]):
    """Get the type that llama.cpp would give to each tensor that it quantizes. No weights are read."""

    source: Path
    file_type: str


@dataclass(frozen=True)
class TokenizeWith(EngineRequest[list[list[int]]]):
    """Tokenize each text with a file's vocabulary. No weights are read."""

    source: Path
    texts: tuple[str, ...]


@dataclass(frozen=True)
class Fallback:
    """A tensor that got another type, because its rows are not a multiple of the wanted type's block size."""

    tensor: str
    columns: int
    block: int
    wanted: str
    used: str


@dataclass(frozen=True)
class Quantize(EngineRequest[tuple[Fallback, ...]]):
    source: Path
    output: Path
    file_type: str
    importance: Importance
    overrides: Mapping[str, str]  # tensor name to type
    threads: int


@dataclass(frozen=True)
class Cancel:
    """Stop generating. One that arrives late is ignored."""


@dataclass(frozen=True)
class Finished:
    result: Any


@dataclass(frozen=True)
class Failed:
    message: str
    exhausted: Literal["ram", "gpu"] | None = None


Update = Progress | str  # a string is generated text
