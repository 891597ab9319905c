"""Prefill what the cache lacks, then decode one turn."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import closing
from time import perf_counter

from edgekit.engine.native.context import Context
from edgekit.engine.native.draft_model import DraftModel
from edgekit.engine.native.mtp import MtpHead
from edgekit.engine.native.sampler import Sampler
from edgekit.engine.native.state_files import StateFiles
from edgekit.engine.native.verification import DraftVerifier
from edgekit.engine.protocol import FinishReason, Generate, Generation, Load, Update
from edgekit.engine.reasoning import ReasoningTracker
from edgekit.engine.speculative.learned import LearnedDrafter
from edgekit.engine.speculative.lookup import LookupDrafter
from edgekit.engine.speculative.markup import MarkupDrafter
from edgekit.engine.speculative.speculator import Speculator
from edgekit.model.catalog import Sampling
from edgekit.system.progress import Progress


class Generator:
    def __init__(
        self, context: Context, load: Load, send: Callable[[Update], None], cancelled: Callable[[], bool]
    ) -> None:
        self._context = context
        self._send = send
        self._cancelled = cancelled
        model = context.model
        drafters = MarkupDrafter(model.tokenize), LookupDrafter(model.tokenize, model.piece, context.size)
        self._learned = _learned_drafter(context, load)
        self._speculator = Speculator(drafters, self._learned, is_recurrent=context.is_recurrent)
        self.state_files = StateFiles(context, load)

    def warm_up(self, tokens: int) -> None:
        """So that a GPU allocates now, and not in mid-reply."""
        context = self._context
        context.warm_up(tokens)
        if self._learned:
            context.extend(text := [0] * context.max_outputs)
            self._learned.begin(Generate([*text, 0], 0, Sampling()))
            self._learned.draft(1)
            context.clear()

    def generate(self, request: Generate) -> Generation:
        context, started = self._context, perf_counter()
        evaluated = self._prepare_cache(request)
        speculator = self._speculator if request.speculate else None
        if speculator:
            speculator.begin(request)
        if len(context.tokens) == len(request.prompt):
            context.checkpoint()
        prefilled_at, prefilled = perf_counter(), len(context.tokens)
        if not request.max_tokens:
            is_whole = prefilled == len(request.prompt)
            return Generation((), "length" if is_whole else "cancelled", evaluated, prefilled_at - started, 0, 0)

        def ends_turn(token: int) -> bool:
            return request.stop_at_eos and (token in request.end_tokens or context.model.is_end_of_generation(token))

        verifier = DraftVerifier(context, speculator, ends_turn, request.checkpoint_at or prefilled)
        with closing(Sampler(context.model, request)) as sampler:
            tokens, finish, first_token_at = self._decode(request, verifier, sampler, ends_turn)
        verifier.finish()
        return Generation(
            tuple(tokens),
            finish,
            prompt_tokens_evaluated=evaluated,
            prefill_seconds=prefilled_at - started,
            tokens_decoded=len(context.tokens) - prefilled,
            decode_seconds=perf_counter() - prefilled_at,
            first_token_seconds=max(first_token_at, prefilled_at) - started,
            drafted=verifier.drafted,
            accepted=verifier.accepted,
        )

    def prefill(self, prompt: Sequence[int], until: int) -> None:
        """Evaluate from the end of the cache. Cancelling between micro-batches leaves the cache a valid prefix."""
        context = self._context
        cached = len(context.tokens)
        for start in range(cached, until, context.ubatch):
            if self._cancelled():
                break
            self._send(Progress("Reading", start - cached, len(prompt) - cached))
            end = min(start + context.ubatch, until)
            context.evaluate(prompt[start:end], outputs=1 if end == len(prompt) else 0)
        context.wait()

    def _prepare_cache(self, request: Generate) -> int:
        """Bring the cache up to the prompt's end. Returns how many tokens had to be evaluated."""
        context, prompt = self._context, request.prompt
        context.rewind_for(prompt)
        for path in request.saved_states:
            self.state_files.restore(path, prompt)
        cached = len(context.tokens)
        if request.shared_prefix and cached < request.shared_prefix.length < len(prompt):
            self.prefill(prompt, request.shared_prefix.length)
            if len(context.tokens) == request.shared_prefix.length:
                self.state_files.save(request.shared_prefix.file)
        if context.is_recurrent and request.checkpoint_at and len(context.tokens) <= request.checkpoint_at:
            self.prefill(prompt, request.checkpoint_at)
            context.checkpoint()
        self.prefill(prompt, len(prompt))
        return len(context.tokens) - cached

    def _decode(
        self, request: Generate, verifier: DraftVerifier, sampler: Sampler, ends_turn: Callable[[int], bool]
    ) -> tuple[list[int], FinishReason, float]:
        """Returns the sampled tokens, the finish reason, and the time of the first token."""
        model, reasoning = self._context.model, ReasoningTracker(request.starts_in_reasoning, request.reasoning_tags)
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")  # a character may span tokens
        for token in request.prompt[len(request.prompt) - request.resumed :]:
            sampler.replay(token, constrained=not reasoning.is_open)
            reasoning.feed(decoder.decode(model.piece(token)))
        budget = None if request.thinking_budget is None else request.thinking_budget - request.resumed
        tokens: list[int] = []
        sampled: list[int] = []
        first_token_at = 0.0
        while not self._cancelled():
            logits = verifier.logits_after(sampled, request.max_tokens - len(tokens))
            sampled = [sampler.sample(logits, constrained=not reasoning.is_open)]
            first_token_at = first_token_at or perf_counter()
            ends = ends_turn(sampled[0])
            over_budget = budget is not None and len(tokens) >= budget
            if reasoning.is_open and (over_budget or (ends and (request.grammar or request.json_schema))):
                closing = model.tokenize_continuation(request.reasoning_tags.forced_close)
                sampled = closing[: request.max_tokens - len(tokens)]
            elif ends:
                return tokens, "stop", first_token_at
            tokens += sampled
            if text := decoder.decode(b"".join(map(model.piece, sampled))):
                reasoning.feed(text)
                self._send(text)
            if len(tokens) >= request.max_tokens:
                return tokens, "length", first_token_at
        return tokens, "cancelled", first_token_at


def _learned_drafter(context: Context, load: Load) -> LearnedDrafter | None:
    if load.mtp:
        return LearnedDrafter(MtpHead(context, load))
    return LearnedDrafter(DraftModel(load.draft_model, load)) if load.draft_model else None
