"""MTP as a drafter: what it predicts, that the text stays the same, and that it stops if it loses time."""

import random
import shutil
from dataclasses import replace

import llama_cpp
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen35

from edgekit.engine.native import library, log, mtp
from edgekit.engine.native.context import Context
from edgekit.engine.native.model import Model
from edgekit.engine.process import EngineProcess
from edgekit.engine.protocol import Generate, Load
from edgekit.engine.speculative import speculator
from edgekit.engine.speculative.drafter import Draft, Region
from edgekit.engine.speculative.learned import LearnedDrafter
from edgekit.model.catalog import Sampling
from edgekit.quant.convert import convert
from edgekit.system.errors import RefusedError
from tests.inprocess import call
from tests.standins import checkpoints
from tests.standins.scripted import reckless_engines

TEXT = random.Random(0).choices(range(10, 500), k=60)


class MtpBlock(torch.nn.Module):
    """Named as in Qwen3.5's checkpoints. transformers has the layers, but ignores the block."""

    def __init__(self, config):
        super().__init__()
        self.fc = torch.nn.Linear(2 * config.hidden_size, config.hidden_size, bias=False)
        self.layers = torch.nn.ModuleList(
            [qwen35.Qwen3_5DecoderLayer(config, config.layer_types.index("full_attention"))]
        )
        for name in ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"):
            setattr(self, name, qwen35.Qwen3_5RMSNorm(config.hidden_size, config.rms_norm_eps))
        for parameter in self.parameters():
            parameter.data.add_(torch.randn_like(parameter) * (0.2 if parameter.ndim == 1 else 0.06))

    def forward(self, trunk, tokens, hidden):
        """Each token comes with the hidden state before it."""
        stream = self.fc(
            torch.cat([self.pre_fc_norm_embedding(trunk.embed_tokens(tokens)), self.pre_fc_norm_hidden(hidden)], -1)
        )
        count = tokens.shape[1]
        rope = trunk.rotary_emb(stream, torch.arange(1, count + 1).expand(3, 1, -1))
        mask = torch.full((count, count), -torch.inf).triu(1)[None, None]
        return self.norm(self.layers[0](stream, position_embeddings=rope, attention_mask=mask))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mtp")
    model = checkpoints.save_qwen35(folder)
    block = MtpBlock(model.config.text_config)
    added = {f"mtp.{name}": tensor for name, tensor in block.state_dict().items()}
    save_file(load_file(folder / "model.safetensors") | added, folder / "model.safetensors")
    return folder, model, block


@pytest.fixture(scope="module")
def load(checkpoint):
    path = convert(str(checkpoint[0]), checkpoint[0] / "a.gguf", file_type="F32", keep_mtp=True).header.path
    log.clear_errors()  # of other tests in this process
    library.load_backends()
    llama_cpp.llama_backend_init()
    return Load(path, context=512, threads=1, ubatch=32, mtp=True, warmup_tokens=8)


@torch.no_grad()
def expected_logits(checkpoint, text, drafted=()):
    _, model, block = checkpoint
    trunk, tokens = model.model.language_model, text[1:]
    hidden = trunk(input_ids=torch.tensor([text[:-1]])).last_hidden_state
    for token in drafted:
        hidden = torch.cat([hidden, block(trunk, torch.tensor([tokens]), hidden)[:, -1:]], 1)
        tokens = [*tokens, token]
    return model.lm_head(block(trunk, torch.tensor([tokens]), hidden))[0, -1].numpy()


def assert_close(ours, theirs):
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


@pytest.mark.slow
def test_the_mtp_block_matches_transformers_through_drafts_and_rewinds(checkpoint, load):
    head = mtp.MtpHead(context := Context(Model(load), load), load)
    context.extend(TEXT[:39])
    assert_close(head.logits_after(TEXT[:40], 0), expected_logits(checkpoint, TEXT[:40]))
    head.follow(7)
    assert_close(head.follow(8), expected_logits(checkpoint, TEXT[:40], [7, 8]))
    context.checkpoint()
    context.extend([*TEXT[39:45], 1, 2, 3])  # a draft whose end is rejected
    assert_close(head.logits_after(TEXT[:46], 40), expected_logits(checkpoint, TEXT[:46]))
    other = [*TEXT[:39], *TEXT[:10]]
    context.rewind_for(other)
    context.extend(other[39:-1])
    assert_close(head.logits_after(other, 39), expected_logits(checkpoint, other))
    context.clear()
    assert head.logits_after(other, 39) is None


@pytest.mark.slow
def test_it_goes_on_past_its_window(load, monkeypatch):
    for name, size in {"DRAFT_CONTEXT": 256, "DRAFT_UBATCH": 32, "MAX_CATCH_UP": 128, "_WINDOW": 192}.items():
        monkeypatch.setattr(mtp, name, size)
    load, text = replace(load, context=1024), TEXT * 15
    head = mtp.MtpHead(context := Context(Model(load), load), load)
    for unchanged, end in [(0, 200), (200, 230), (230, 330), (330, 331), (331, 880)]:
        context.extend(text[len(context.tokens) : end - 1])
        assert np.isfinite(head.logits_after(text[:end], unchanged)).all()
        assert np.isfinite(head.follow(5)).all()


@pytest.mark.slow
def test_sampled_text_is_the_same(load):
    """With one seed, equal scores give equal samples."""
    with reckless_engines():
        process = EngineProcess()
    request = Generate(TEXT, 96, Sampling(0.8), seed=1, stop_at_eos=False)
    with process:
        process.call(load)
        plain, speculative = (process.call(replace(request, speculate=on)) for on in (False, True))
    assert speculative.tokens == plain.tokens
    assert speculative.drafted > 100


@pytest.mark.parametrize(
    ("left_out", "message"), [("mtp.", "no Qwen3.5 MTP block"), ("mtp.norm", "lacks mtp.norm.weight")]
)
def test_an_incomplete_mtp_block_is_refused(checkpoint, tmp_path, left_out, message):
    folder = shutil.copytree(checkpoint[0], tmp_path / "copy")
    tensors = load_file(checkpoint[0] / "model.safetensors")
    save_file(
        {name: one for name, one in tensors.items() if not name.startswith(left_out)}, folder / "model.safetensors"
    )
    with pytest.raises(RefusedError, match=message):
        convert(str(folder), tmp_path / "a.gguf", keep_mtp=True)


def test_a_file_without_the_block_is_refused(header_only):
    assert "this has none" in call("plan", header_only, "--mtp").stderr


def test_a_draft_ends_where_it_becomes_unlikely():
    class Scripted:
        probabilities = iter([0.99, 0.6, 0.9, 0.5])

        def logits_after(self, *_arguments):
            chance = next(self.probabilities)
            return np.log(np.array([(1 - chance) / 2, chance, (1 - chance) / 2], np.float32))

        follow = logits_after

    draft = LearnedDrafter(Scripted()).draft(15)
    assert (draft.tokens, draft.regions) == ([1, 1, 1], [Region.CONFIDENT, Region.UNSURE, Region.CONFIDENT])


def speed_up(monkeypatch, drafting_cost, rate):
    """On a made-up machine, where each further token of a batch costs a tenth of a step."""
    clock, rng = [0.0], random.Random(0)
    monkeypatch.setattr(speculator, "perf_counter", lambda: clock[0])

    class Learned:
        begin = append = staticmethod(lambda _argument: None)

        def draft(self, _max_tokens):
            clock[0] += drafting_cost
            return Draft([1] * 3, [Region.CONFIDENT] * 3, 16)

    chooser, tokens = speculator.Speculator([], Learned(), is_recurrent=False), 0
    for turn in range(1, 21):
        chooser.begin(Generate((0,), 99, Sampling()))
        while tokens < 200 * turn:
            count = len(chooser.draft(15, 1, lambda _token: False))
            clock[0] += (seconds := 1 + 0.1 * count)
            chooser.policy.record_batch(1 + count, seconds)
            for at in range(count + 1):
                is_right, tokens = rng.random() < rate, tokens + 1
                chooser.append(int(is_right), accepted=is_right and at < count)
                if not is_right:
                    break
    return tokens / clock[0]


@pytest.mark.parametrize(("drafting_cost", "rate", "least"), [(0.3, 0.9, 1.9), (0.3, 0.1, 0.96), (4, 0.9, 0.96)])
def test_a_learned_drafter_is_used_only_while_it_saves_time(monkeypatch, drafting_cost, rate, least):
    assert speed_up(monkeypatch, drafting_cost, rate) > least
