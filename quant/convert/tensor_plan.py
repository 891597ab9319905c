"""Account for every tensor of a checkpoint: it is written, dropped by a stated rule, or refused."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from edgekit.quant.convert.architecture import Architecture, DroppedTensor, MappedTensor, Transform, unsupported
from edgekit.quant.convert.weights import StoredTensor, fetch_shards
from edgekit.quant.tensors import EMBEDDING, HEAD
from edgekit.system.errors import RefusedError

# What trainers and multimodal classes put before a name, some of them twice.
_WRAPPERS = re.compile(r"^(?:(?:model|language_model|base_model|module|_orig_mod)\.)*")
_NEXT_STEP = "Compare the checkpoint with the publisher's copy."


@dataclass(frozen=True)
class KeptTensor:
    stored: StoredTensor
    transform: Transform | None


@dataclass(frozen=True)
class TensorPlan:
    kept: dict[str, KeptTensor]  # by name in the GGUF
    dropped: dict[str, int]  # kind of tensor to how many are left out
    notes: tuple[str, ...]

    @property
    def vocabulary_size(self) -> int:
        return self.kept[EMBEDDING].stored.shape[0]

    @property
    def stored(self) -> list[StoredTensor]:
        return [tensor.stored for tensor in self.kept.values()]


def plan_tensors(architecture: Architecture, tensors: list[StoredTensor]) -> TensorPlan:
    """Plan from names and shapes. `settle_tied_head` finishes it."""
    kept: dict[str, KeptTensor] = {}
    dropped: Counter[str] = Counter()
    for stored in tensors:
        match architecture.map_tensor(_unwrapped(stored.name)):
            case None:
                raise unsupported(f"the tensor {stored.name}")
            case DroppedTensor(kind):
                dropped[kind] += 1
            case MappedTensor(name) if name in kept:
                first = kept[name].stored
                raise RefusedError(
                    f"The checkpoint holds one tensor twice: {first.name} in {first.shard.name}, "
                    f"and {stored.name} in {stored.shard.name}. {_NEXT_STEP}"
                )
            case MappedTensor() if stored.type not in ("F32", "F16", "BF16"):
                raise RefusedError(
                    f"{stored.name} is stored as {stored.type}. Convert the original BF16 or F16 checkpoint."
                )
            case MappedTensor(name, transform):
                kept[name] = KeptTensor(stored, transform)
    if architecture.tied and HEAD in kept and EMBEDDING not in kept:  # safetensors keeps either name of a tied pair
        kept[EMBEDDING] = kept.pop(HEAD)
    mtp = _mtp_names(architecture, tensors) if architecture.keeps_mtp else set()
    _check_layers(architecture, kept.keys() - mtp)
    _check_embeddings(architecture, kept)

    notes = []
    if (rows := kept[EMBEDDING].stored.shape[0]) != architecture.vocabulary_size:
        notes.append(f"config.json has {architecture.vocabulary_size:,} tokens. The embedding's {rows:,} are used.")
    return TensorPlan(kept, dict(dropped), tuple(notes))


def settle_tied_head(plan: TensorPlan, *, may_download: bool) -> TensorPlan:
    """Drop a tied head if it equals the embedding. Without `may_download`, one on the hub is taken to."""
    if HEAD not in plan.kept:
        return plan
    if _are_equal(plan.kept[EMBEDDING].stored, plan.kept[HEAD].stored, may_download):
        kept = {name: tensor for name, tensor in plan.kept.items() if name != HEAD}
        return replace(plan, kept=kept, dropped=plan.dropped | {"tied output head": 1})
    note = "config.json ties the output head to the embedding, but the two differ, so both are kept."
    return replace(plan, notes=(note, *plan.notes))


def _unwrapped(name: str) -> str:
    bare = _WRAPPERS.sub("", name)
    return bare if bare.startswith("lm_head.") else f"model.{bare}"


def _mtp_names(architecture: Architecture, tensors: list[StoredTensor]) -> set[str]:
    """In the GGUF. The load test skips the block, so it would not notice a gap."""
    wanted = architecture.mtp_tensors()
    missing = wanted.keys() - {_unwrapped(stored.name) for stored in tensors}
    if len(missing) == len(wanted):
        raise RefusedError("The checkpoint has no Qwen3.5 MTP block. Leave out --keep-mtp.")
    if missing:
        raise RefusedError(f"The checkpoint lacks {min(missing).removeprefix('model.')}. Leave out --keep-mtp.")
    return {tensor.name for tensor in wanted.values()}


def _check_layers(architecture: Architecture, kept: set[str]) -> None:
    found = {int(name.split(".")[1]) for name in kept if name.startswith("blk.")}
    if len(found) != architecture.layers or max(found) >= architecture.layers:
        missing = next(number for number in range(len(found) + 1) if number not in found)
        which = f" (blk.{missing} is missing)" if missing < architecture.layers else ""
        raise RefusedError(
            f"config.json has {architecture.layers} layers, and the weights have {len(found)}{which}. {_NEXT_STEP}"
        )


def _check_embeddings(architecture: Architecture, kept: dict[str, KeptTensor]) -> None:
    if EMBEDDING not in kept:
        raise RefusedError(f"The checkpoint lacks model.embed_tokens.weight. {_NEXT_STEP}")
    if HEAD not in kept and not architecture.tied:  # llama.cpp would quietly use the embedding in its place
        raise RefusedError("The checkpoint lacks lm_head.weight, and its config does not tie it. Check both.")
    wanted = (*kept[EMBEDDING].stored.shape[:1], architecture.hidden)
    for stored in (kept[name].stored for name in (EMBEDDING, HEAD) if name in kept):
        if stored.shape != wanted:
            raise RefusedError(f"{stored.name} has the shape {stored.shape}, and should have {wanted}. {_NEXT_STEP}")


def _are_equal(first: StoredTensor, second: StoredTensor, may_download: bool) -> bool:
    if not (may_download or (first.shard.is_local and second.shard.is_local)):
        return True
    fetch_shards([first, second])
    return all(map(np.array_equal, first.row_slices(whole=False), second.row_slices(whole=False)))
