"""Decode the replies of later tries as parallel sequences, and keep each until it is asked for.

Each has the sampler and the seed that its own request would give it, so the distribution is unchanged.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from edgekit.engine.native.context import Context, Fork
from edgekit.engine.native.reply import Reply
from edgekit.engine.protocol import Generate
from edgekit.system.errors import EdgekitError

_MAX_KEPT = 12


class ParallelReplies:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._kept: dict[Reply, Fork] = {}  # oldest first

    def take(self, request: Generate) -> tuple[Reply | None, bool]:
        """This request's reply if it was begun, and whether its cache was still there. That is now the main one."""
        reply = next((reply for reply in self._alike(request) if reply.request.seed == request.seed), None)
        if reply and (fork := self._kept.pop(reply)) in self._context.forks:
            self._context.adopt(fork)
            return reply, True
        self._context.drop_forks()  # the request may need all the room
        return reply, False

    def begin(self, request: Generate) -> None:
        """Start the later replies that the cache has room for. It has just evaluated the prompt."""
        missing = Counter(request.later_seeds) - Counter(reply.request.seed for reply in self._alike(request))
        for seed in list(missing.elements())[: self._room(request)]:
            reply = Reply(self._context.model, replace(request, seed=seed))
            reply.sample(self._context.logits())
            self._kept[reply] = self._context.fork()
        for reply in list(self._kept)[:-_MAX_KEPT]:
            del self._kept[reply]
            reply.close()

    def resume(self, request: Generate) -> None:
        """Read back the later replies whose cache was dropped. The main sequence holds the prompt, before and after."""
        context = self._context
        for reply in [reply for reply in self._alike(request) if _can_go_on(reply)][: self._room(request)]:
            context.extend(reply.tokens[:-1])
            self._kept[reply] = context.fork()
            context.extend(context.rewind(len(request.prompt)))

    def pending(self) -> dict[Fork, int]:
        """The next token to evaluate for each reply that can go on."""
        running = ((reply, fork) for reply, fork in self._kept.items() if fork in self._context.forks)
        return {fork: reply.tokens[self._evaluated(reply)] for reply, fork in running if _can_go_on(reply)}

    def evaluate(self, forks: dict[Fork, int], beside: Sequence[int] = ()) -> None:
        """Evaluate pending tokens in one batch with the main sequence's, and sample what follows them."""
        context, replies = self._context, {fork: reply for reply, fork in self._kept.items()}
        try:
            context.evaluate(beside, outputs=len(beside), forks=forks)
            for index, reply in enumerate(map(replies.__getitem__, forks)):
                if self._evaluated(reply) == len(reply.tokens):  # a forced end of the reasoning takes several batches
                    reply.sample(context.logits_at(index))
        except EdgekitError:
            context.clear()
            raise

    def _room(self, request: Generate) -> int:
        whole_replies = (self._context.size - len(request.prompt)) // request.max_tokens
        return max(0, min(self._context.sequences, whole_replies) - 1)

    def _evaluated(self, reply: Reply) -> int:
        return len(self._kept[reply].tokens) - len(reply.request.prompt)

    def _alike(self, request: Generate) -> list[Reply]:
        return [reply for reply in self._kept if _for_any_try(reply.request) == _for_any_try(request)]


def _can_go_on(reply: Reply) -> bool:
    return not (reply.finish or reply.may_be_over)


def _for_any_try(request: Generate) -> Generate:
    return replace(request, seed=None, later_seeds=(), chance_of_later=0, checkpoint_at=None, saved_states=())
