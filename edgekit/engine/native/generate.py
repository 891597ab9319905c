"""Prefill what the cache lacks, then decode one turn."""

from collections.abc import Callable, Sequence
from contextlib import closing
from time import perf_counter

from edgekit.engine.native.context import Context
from edgekit.engine.native.mtp import MtpHead
from edgekit.engine.native.parallel import ParallelReplies
from edgekit.engine.native.reply import Reply
from edgekit.engine.native.state_files import StateFiles
from edgekit.engine.native.verification import DraftVerifier
from edgekit.engine.protocol import Generate, Generation, Load, Update
from edgekit.engine.speculative.learned import LearnedDrafter
from edgekit.engine.speculative.lookup import LookupDrafter
from edgekit.engine.speculative.markup import MarkupDrafter
from edgekit.engine.speculative.speculator import Speculator
from edgekit.model.catalog import Sampling
from edgekit.system.progress import Progress

_READER_SECONDS = 0.03  # for a reader to say that a code block was all it wanted
_SECONDS_A_PIECE = 0.002  # and for it to get there


class Generator:
    def __init__(
        self, context: Context, load: Load, send: Callable[[Update], None], cancelled: Callable[[float], bool]
    ) -> None:
        """`cancelled` waits for at most the seconds that it is given."""
        self._context = context
        self._send = send
        self._cancelled = cancelled
        model = context.model
        drafters = MarkupDrafter(model.tokenize), LookupDrafter(model.tokenize, model.piece, context.size)
        self._learned = LearnedDrafter(MtpHead(context, load)) if load.mtp else None
        self._speculator = Speculator(drafters, self._learned, is_recurrent=context.is_recurrent)
        self._parallel = ParallelReplies(context)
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
        if not request.max_tokens:
            context.drop_forks()
            evaluated = self._prepare_cache(request)
            is_whole = len(context.tokens) == len(request.prompt)
            return Generation((), "length" if is_whole else "cancelled", evaluated, perf_counter() - started, 0, 0)
        begun, is_cached = self._parallel.take(request)
        with closing(begun or Reply(context.model, request)) as reply:
            self._send_from(reply, 0)
            if begun and (reply.finish or self._is_cancelled(reply, unread=len(reply.pieces))):
                return Generation(tuple(reply.tokens), reply.finish or "cancelled", 0, 0, 0, 0)
            evaluated = 0 if is_cached else self._read_prompt(request, is_begun=bool(begun))
            cached, text = len(context.tokens), [*request.prompt, *reply.tokens]
            self.prefill(text, len(text))
            return self._decode(request, reply, evaluated + len(context.tokens) - cached, started)

    def decode_ahead(self) -> bool:
        """Decode one more token of each later try's reply. Returns False if there is none."""
        if batch := self._parallel.pending():
            self._parallel.evaluate(batch)
        return bool(batch)

    def prefill(self, prompt: Sequence[int], until: int) -> None:
        """Evaluate from the end of the cache. Cancelling between micro-batches leaves the cache a valid prefix."""
        context = self._context
        cached = len(context.tokens)
        for start in range(cached, until, context.ubatch):
            if self._cancelled(0):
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
        if len(context.tokens) == len(prompt):
            context.checkpoint()
        return len(context.tokens) - cached

    def _read_prompt(self, request: Generate, *, is_begun: bool) -> int:
        """As `_prepare_cache`, and then fork it for the later tries."""
        evaluated = self._prepare_cache(request)
        if request.speculate and not request.resumed and len(self._context.tokens) == len(request.prompt):
            self._parallel.resume(request) if is_begun else self._parallel.begin(request)
        return evaluated

    def _decode(self, request: Generate, reply: Reply, evaluated: int, started: float) -> Generation:
        context, speculator = self._context, self._speculator if request.speculate else None
        if speculator:
            speculator.begin(request)
            for token in reply.tokens:
                speculator.append(token, accepted=False)
        prefilled_at, prefilled, first_token_at = perf_counter(), len(context.tokens), 0.0
        verifier = DraftVerifier(
            context, speculator, self._parallel, reply.ends_turn, request.checkpoint_at or prefilled
        )
        sampled: list[int] = []
        while not (reply.finish or self._is_cancelled(reply)):
            sent = len(reply.pieces)
            sampled = reply.sample(verifier.logits_after(sampled, reply.remaining))
            first_token_at = first_token_at or perf_counter()
            self._send_from(reply, sent)
        verifier.finish()
        return Generation(
            tuple(reply.tokens),
            reply.finish or "cancelled",
            prompt_tokens_evaluated=evaluated,
            prefill_seconds=prefilled_at - started,
            tokens_decoded=len(context.tokens) - prefilled,
            decode_seconds=perf_counter() - prefilled_at,
            first_token_seconds=max(first_token_at, prefilled_at) - started,
            drafted=verifier.drafted,
            accepted=verifier.accepted,
        )

    def _send_from(self, reply: Reply, start: int) -> None:
        for piece in reply.pieces[start:]:
            self._send(piece)

    def _is_cancelled(self, reply: Reply, unread: int = 0) -> bool:
        return self._cancelled(_READER_SECONDS + unread * _SECONDS_A_PIECE if reply.may_be_over else 0)
