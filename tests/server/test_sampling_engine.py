"""Models with random weights, which sample for themselves."""

import json
from dataclasses import replace
from threading import Event

import jsonschema
import pytest

from edgekit.engine.protocol import Generate
from tests.server.support import LONG, cached, running, said, system, user

GREEDY = {"temperature": 0, "max_tokens": 12}


@pytest.mark.parametrize("kind", ["qwen35", "dense"])
def test_a_cache_never_changes_an_answer_and_a_system_prompt_survives_a_restart(random_models, kind, home):
    start = [system(LONG), user("First. " * 20)]
    with running(random_models[kind]) as served:
        main = [*start, {"role": "assistant", "content": "Yes."}, user("Second.")]
        edited = [system(LONG), user("Other. " * 20), *main[2:]]
        side = [user("A title, please. " * 20)]
        conversations = [start, side, main, edited, side, main]
        warm = [served.chat(*messages, **GREEDY) for messages in conversations]
        assert list(home.glob("prompts/.state-*"))
    assert not list(home.glob("prompts/.*"))
    with running(random_models[kind]) as served:
        restarted = served.chat(*start, **GREEDY)
        cold = []
        for request in [served.prompts[0], *(prompt_of(served, messages) for messages in conversations[1:])]:
            cold.append(answer_from_nothing(served, request))

    assert [said(answer)["content"] for answer in warm] == cold
    assert cold[2] != cold[3]
    assert cached(warm[0]) == 0 < len(served.prompts[0].prompt) / 2 < cached(restarted) <= cached(warm[2])


def prompt_of(served, messages):
    served.chat(*messages, **GREEDY)
    return served.prompts[-1]


def answer_from_nothing(served, request):
    engine = served.serving.engine
    list(engine.generate(Generate((5, 6), 1, request.sampling), Event()))
    *texts, generation = engine.generate(replace(request, saved_states=(), shared_prefix=None), Event())
    assert generation.prompt_tokens_evaluated == len(request.prompt)
    return "".join(text for text in texts if isinstance(text, str)).strip()


def test_sampling_options_and_seeds_reach_the_sampler(random_models):
    with running(random_models["dense"]) as served:

        def text(**options):
            return served.post("completions", prompt="def f", max_tokens=40, **options).json()["choices"][0]["text"]

        greedy = text(temperature=0)
        assert text(temperature=2, seed=5) == text(temperature=2, seed=5) != text(temperature=2, seed=2**40)
        assert {text(temperature=2, **only) for only in ({"top_k": 1}, {"top_p": 0}, {"min_p": 1})} == {greedy}
        for penalty in ({"repeat_penalty": 0.1}, {"frequency_penalty": -2}, {"presence_penalty": -2}):
            assert text(temperature=0, **penalty) != greedy

        schema = {
            "type": "object",
            "properties": {
                "name": {"type": "string", "maxLength": 8},
                "id": {"type": "string", "pattern": "^[A-F]\\d{2}$"},
                "marks": {"type": "array", "items": {"$ref": "#/$defs/mark"}, "minItems": 1, "maxItems": 3},
            },
            "required": ["name", "id", "marks"],
            "additionalProperties": False,
            "$defs": {"mark": {"oneOf": [{"type": "integer", "minimum": 10, "maximum": 12}, {"enum": ["é", None]}]}},
        }
        wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
        answers = {said(served.chat(user("Go."), response_format=wanted, seed=seed))["content"] for seed in range(8)}
    assert len(answers) > 1
    for answer in answers:
        jsonschema.validate(json.loads(answer), schema)
