"""Decode the replies of later tries as parallel sequences, and keep each until it is asked for.

Each has the sampler and the seed that its own request would give it, so its text is the same as if it came alone.
"""

from collections import Counter
from dataclasses import replace

from edgekit.engine.native.context import Context, Fork
from edgekit.engine.native.reply import Reply
from edgekit.engine.protocol import Generate

_MAX_KEPT = 12


class ParallelReplies:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._kept: dict[Reply, Fork] = {}  # oldest first

    def take(self, request: Generate) -> Reply | None:
        """This request's reply, if it was begun. What the cache has of it is now in the main sequence."""
        reply = next((reply for reply in self._alike(request) if reply.request.seed == request.seed), None)
        if reply and (fork := self._kept.pop(reply)) in self._context.forks:
            self._context.adopt(fork)
        else:
            self._context.drop_forks()  # the request may need all the room
        return reply

    def begin(self, request: Generate) -> None:
        """Start the later replies that the cache has room for. It has just evaluated the prompt."""
        context = self._context
        missing = Counter(request.later_seeds) - Counter(reply.request.seed for reply in self._alike(request))
        room = min(context.sequences, (context.size - len(request.prompt)) // request.max_tokens) - 1
        for seed in list(missing.elements())[: max(0, room)]:
            reply = Reply(context.model, replace(request, seed=seed))
            reply.sample(context.logits())
            self._kept[reply] = context.fork()
        for reply in list(self._kept)[:-_MAX_KEPT]:
            del self._kept[reply]
            reply.close()

    def pending(self) -> dict[Fork, int]:
        """The next token to evaluate for each reply that can go on."""
        return {fork: reply.tokens[self._evaluated(reply)] for reply, fork in self._running().items()}

    def sample(self, batch: dict[Fork, int]) -> None:
        """After a batch that began with these tokens."""
        replies = {fork: reply for reply, fork in self._kept.items()}
        for index, reply in enumerate(map(replies.__getitem__, batch)):
            if self._evaluated(reply) == len(reply.tokens):  # a forced end of the reasoning takes several batches
                reply.sample(self._context.fork_logits(index))

    def _running(self) -> dict[Reply, Fork]:
        kept, forks = self._kept.items(), self._context.forks
        return {reply: fork for reply, fork in kept if fork in forks and not (reply.finish or reply.may_be_over)}

    def _evaluated(self, reply: Reply) -> int:
        return len(self._kept[reply].tokens) - len(reply.request.prompt)

    def _alike(self, request: Generate) -> list[Reply]:
        return [reply for reply in self._kept if _without_seeds(reply.request) == _without_seeds(request)]


def _without_seeds(request: Generate) -> Generate:
    return replace(request, seed=None, later_seeds=(), chance_of_later=0)
