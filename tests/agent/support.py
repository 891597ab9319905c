from threading import Event

from edgekit.agent import events
from edgekit.agent.events import ToolCall
from edgekit.agent.tools.file_tracker import FileTracker
from edgekit.agent.tools.registry import leaf_tools, search_tools
from edgekit.agent.tools.toolbox import Toolbox
from edgekit.chat.messages import AssistantMessage, ToolMessage
from edgekit.session.session import Session
from tests.standins.backend import count_tokens as count_tokens
from tests.standins.parrot import turn, xml_call
from tests.standins.twin import CONTROL, TAGS, byte_tokens, qwen_words

DONE = turn("That is all.", "Done.")
SOURCE = "".join(f"def helper_{n}(values):\n    return sorted(values)[{n}]\n\n\n" for n in range(400))


def drain(generator):
    """All that it yields, and what it returns."""
    items = []
    try:
        while True:
            items.append(next(generator))
    except StopIteration as end:
        return items, end.value


def use(toolbox, name, **arguments):
    _, result = drain(toolbox.run(ToolCall(name, arguments), toolbox.budget(), Event()))
    return result.output


def of_kind(stream, kind):
    return [event for event in stream if isinstance(event, kind)]


def outputs(stream):
    return [result.output for result in of_kind(stream, events.ToolResult)]


def calling(name, **arguments):
    return turn("Next.", xml_call(name, **arguments))


NOTE = calling("Write", file_path="note.txt", content="kept\n")
READ_NOTE = calling("Read", file_path="note.txt")


def work(count):
    """Reads, edits and commands, as in a long refactoring."""
    for n in range(count):
        yield [
            calling("Read", file_path="big.py", offset=4 * n + 1, limit=60),
            calling("Edit", file_path="big.py", old_string=f"def helper_{n}(", new_string=f"def _helper_{n}("),
            calling("Bash", command=f"grep -n 'helper_{n // 10}' big.py | head -20; echo {n}"),
        ][n % 3]


def calls_and_results(request):
    """The ids of the calls in a request, and of the calls that its results answer."""
    messages = request.messages
    made = [call.id for message in messages if isinstance(message, AssistantMessage) for call in message.calls]
    return made, [message.call.id for message in messages if isinstance(message, ToolMessage)]


def first_read(stream):
    return of_kind(stream, events.Step)[0].prompt_tokens_evaluated


def cache_of(session):
    """This and the two below are for a session on the real engine."""
    return session.backend.cache_for(session.history.request())


def context_ids(session):
    return cache_of(session).transcript.tokens.tolist()


def context_text(session):
    """What the model sees, with each special token in brackets, so that it differs from text that spells one."""
    words, specials = qwen_words()[0][: session.header.metadata["tokenizer.ggml.bos_token_id"]], CONTROL + TAGS
    as_byte = {text: value for value, text in enumerate(byte_tokens())}
    pieces = (
        bytes(map(as_byte.get, words[token])) if token < len(words) else f"[{specials[token - len(words)]}]".encode()
        for token in context_ids(session)
    )
    return b"".join(pieces).decode()


TOOLS = {tool.schema.name: tool.schema for tool in leaf_tools(None, None, None)}
SEARCH_TOOLS = {tool.schema.name: tool.schema for tool in search_tools(None)}


def file_toolbox(tree, tracker=None):
    return Toolbox(leaf_tools(tree, tracker or FileTracker(tree), shell=None), 4096, count_tokens)


def answering(approve, warnings=None):
    """An event handler that answers each approval request, and adds each warning to the list."""

    def on_event(event):
        if isinstance(event, events.ApprovalRequest):
            event.answer.set_result(approve(event.command))
        elif isinstance(event, events.Warning) and warnings is not None:
            warnings.append(event.text)

    return on_event


def watched_session(model, options, approve=None, loader=None):
    """A session that gains `warnings`."""
    warnings = []
    session = Session(model, options, answering(approve, warnings), can_ask=bool(approve), loader=loader)
    session.warnings = warnings
    return session
