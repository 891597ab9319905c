"""Prefill what the cache lacks, then decode one turn."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import closing
from time import perf_counter

from edgekit.engine.native.model import Context
from edgekit.engine.native.sampler import Sampler
from edgekit.engine.protocol import Finish, Generate, Generation, Update
from edgekit.progress import Progress

Send = Callable[[Update], None]


def prefill(context: Context, prompt: Sequence[int], send: Send, cancelled: Callable[[], bool]) -> int:
    """Returns how many tokens were evaluated. A cancel between micro-batches leaves the cache a valid prefix."""
    context.rewind_for(prompt)
    cached = len(context.tokens)
    for start in range(cached, len(prompt), context.ubatch):
        if cancelled():
            break
        send(Progress("Reading", start - cached, len(prompt) - cached))
        end = start + context.ubatch
        context.evaluate(prompt[start:end], scored=end >= len(prompt))
    context.wait()
    return len(context.tokens) - cached


def generate(context: Context, request: Generate, send: Send, cancelled: Callable[[], bool]) -> Generation:
    started = perf_counter()
    evaluated = prefill(context, request.prompt, send, cancelled)
    prefill_seconds = perf_counter() - started
    if len(context.tokens) == len(request.prompt):
        context.checkpoint()
    ready = first_token = perf_counter()
    held = len(context.tokens)
    tokens: list[int] = []
    finish: Finish = "cancelled"
    # A character may span tokens.
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    with closing(Sampler(context, request)) as sampler:
        while not cancelled():
            if tokens:
                context.evaluate(tokens[-1:])
            token = sampler.sample()
            if not tokens:
                first_token = perf_counter()
            if request.may_end and context.model.ends_turn(token):
                finish = "stop"
                break
            tokens.append(token)
            if text := decoder.decode(context.model.piece(token)):
                send(text)
            if len(tokens) >= request.max_tokens:
                finish = "length"
                break
    decoded = len(context.tokens) - held
    decode_seconds = perf_counter() - ready
    return Generation(tuple(tokens), finish, evaluated, prefill_seconds, decoded, decode_seconds, first_token - started)
