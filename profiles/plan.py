"""A plan: a layout on one device, with its memory use, its expected speed and the reasons for it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from typing import Any, Self

from edgekit.install.backends import MISCOMPILING_CUDA
from edgekit.model.shape import ModelShape
from edgekit.profiles.layout import Layout, Overrides, cache_types, can_quantize_cache
from edgekit.profiles.measurements import NO_RECORDS, Measurement, Records
from edgekit.profiles.memory import Buffers, Memory, checkpoint_bytes, estimate, scored_tokens, with_sequences
from edgekit.profiles.profile import Profile
from edgekit.profiles.speed import Range, decode_range, prefill_range
from edgekit.system.display import memory_size

_MAX_SEQUENCES = 4


@dataclass(frozen=True)
class Plan:
    shape: ModelShape
    profile: Profile
    layout: Layout
    threads: int
    device: Memory
    host: Memory
    overrides: Overrides = Overrides()  # noqa: RUF009 (frozen)
    records: Records = NO_RECORDS
    notes: tuple[str, ...] = ()  # what happened to the plan after it was chosen
    engine_buffers: Buffers | None = None
    sequences: int = 1  # replies that can be decoded at once

    @property
    def ram_bytes(self) -> int:
        unified = self.profile.gpu is not None and self.profile.gpu.unified
        return self.host.total + (self.device.total if unified else 0)

    @property
    def gpu_shortfall(self) -> int:
        return max(0, self.device.total - self.profile.gpu.memory_bytes) if self.profile.gpu else 0

    @property
    def shortfall_bytes(self) -> int:
        return max(self.gpu_shortfall, self.ram_bytes - self.profile.host_bytes)

    @property
    def fits(self) -> bool:
        return self.shortfall_bytes == 0

    @property
    def fully_offloaded(self) -> bool:
        return self.layout.gpu_layers == self.shape.offloadable_layers

    @property
    def engine_gpu_layers(self) -> int:
        """llama.cpp's n_gpu_layers, which counts MTP blocks even if it does not load them."""
        return self.layout.gpu_layers + (self.shape.unloaded_blocks if self.layout.gpu_layers > 1 else 0)

    @property
    def predicted_decode(self) -> Range:
        return decode_range(self.shape, self.layout.gpu_layers, self.profile, self.threads)

    @property
    def predicted_prefill(self) -> Range | None:
        return prefill_range(self.shape, self.layout.gpu_layers, self.profile, self.threads)

    @property
    def measurement(self) -> Measurement | None:
        """The latest run on this profile's hardware at depth 0, where the cache's size and type hardly matter."""
        kernels = attrgetter("flash_attention", "load_mode")
        alike = (run for run in self._runs_on_profile() if kernels(run.layout) == kernels(self.layout))
        return next((run for run in alike if run.speeds[0].depth == 0), None)

    @property
    def layout_measurement(self) -> Measurement | None:
        """The latest run of this layout on this profile's own hardware; failing that, with another context."""
        runs = self._runs_on_profile()
        alike = [run for run in runs if replace(run.layout, context=self.layout.context) == self.layout]
        return max(alike, key=lambda run: run.layout == self.layout, default=None)

    @property
    def decode_tps(self) -> tuple[float, float]:
        run = self.measurement
        low, high = run.speeds[0].decode_range if run else self.predicted_decode
        digits = 1 if low >= 10 else 2
        return round(low, digits), round(high, digits)

    @property
    def decode_source(self) -> str:
        return "measured" if self.measurement else "predicted"

    @property
    def summary(self) -> str:
        layout = self.layout
        place = f"{layout.gpu_layers}/{self.shape.offloadable_layers} layers on the GPU" if layout.gpu_layers else "CPU"
        return f"{place}, {layout.context:,} tokens of context, {layout.kv_type} cache"

    @property
    def reasons(self) -> tuple[str, ...]:
        return *(self._why_it_was_chosen() if self.fits else self._why_it_does_not_fit()), *self.notes

    @property
    def warnings(self) -> tuple[str, ...]:
        return *self.profile.warnings, *self._risks()

    def reestimated(self) -> Self:
        """The plan with its memory estimated again, after its layout or profile was replaced."""
        device, host = estimate(self.shape, self.layout, self.profile)
        return replace(self, device=device, host=host)

    def with_buffers(self, buffers: Buffers, *, placed: bool) -> Self:
        """The plan with the engine's buffer sizes. Its compute sizes count only if it `placed` layers as planned."""

        def split(total: int, on_device: int, on_host: int) -> tuple[int, int]:
            if abs(total - on_device - on_host) < 2**14:  # the engine's log rounds to 0.01 MiB
                return on_device, on_host
            offloaded = max(self.layout.gpu_layers - 1, 0) / len(self.shape.layers)
            share = round(total * (on_device / (on_device + on_host) if on_device + on_host else offloaded))
            return share, total - share

        kv = split(buffers.kv, self.device.kv, self.host.kv)
        state = split(buffers.recurrent, self.device.recurrent, self.host.recurrent)
        compute = (buffers.device_compute, buffers.host_compute) if placed else (self.device.compute, self.host.compute)
        device, host = (
            replace(memory, kv=kv[place], recurrent=state[place], compute=compute[place])
            for place, memory in enumerate((self.device, self.host))
        )
        return replace(self, device=device, host=host, engine_buffers=buffers)

    def with_sequences(self) -> Self:
        """The plan with as many sequences as its spare memory holds."""
        if self.sequences > 1 or self.shape.mtp_block or not self.shape.is_modelled:
            return self
        for count in range(min(_MAX_SEQUENCES, scored_tokens(self.layout.ubatch)), 1, -1):
            device, host = (with_sequences(own, self.shape, self.layout, count) for own in (self.device, self.host))
            if (plan := replace(self, device=device, host=host, sequences=count)).fits:
                return plan
        return self

    def as_json(self) -> dict[str, Any]:
        return {
            "profile": self.profile.name,
            "fits": self.fits,
            **asdict(self.layout),
            "threads": self.threads,
            "budget_bytes": self.profile.budget_bytes,
            "host_budget_bytes": self.profile.host_bytes,
            "device": asdict(self.device) | {"total": self.device.total},
            "host": asdict(self.host) | {"total": self.host.total},
            "checkpoint_bytes": checkpoint_bytes(self.shape),
            "checked": self.engine_buffers is not None,
            "decode_tps": list(self.decode_tps),
            "decode_source": self.decode_source,
            "reasons": list(self.reasons),
            "warnings": list(self.warnings),
        }

    def _runs_on_profile(self) -> Iterator[Measurement]:
        model, gpu_layers = self.shape.fingerprint, self.layout.gpu_layers
        return self.records.runs_on(self.profile, model, gpu_layers, self.threads, all_on_gpu=self.fully_offloaded)

    def _why_it_does_not_fit(self) -> Iterator[str]:
        place = "GPU memory" if self.gpu_shortfall == self.shortfall_bytes else "RAM"
        yield (
            f"The model does not fit: with {self.layout.context:,} tokens of context it needs "
            f"{memory_size(self.shortfall_bytes)} more {place} than is free."
        )

    def _why_it_was_chosen(self) -> Iterator[str]:
        layout, overrides = self.layout, self.overrides
        if self.fully_offloaded:
            yield "Every layer fits on the GPU."
        elif self.profile.gpu and overrides.gpu_layers is None and layout.gpu_layers:
            yield "Some layers stay on the CPU to leave room for the context; a smaller file would decode faster."
        elif self.profile.gpu and overrides.gpu_layers is None:
            yield "The GPU has too little memory free to take any layer."
        if not overrides.context and layout.context < self.shape.longest_context:
            yield f"The context is the longest that fits with a micro-batch of {layout.ubatch}."
            is_free_to_quantize = not overrides.kv_type and can_quantize_cache(self.shape.head_size, overrides)
            if layout.kv_type == "f16" and is_free_to_quantize and not layout.gpu_layers:
                yield "A q8_0 cache would hold more, but a CPU reads long prompts more slowly with it."
        elif not overrides.context:
            yield "The context is the longest that this model is known to handle."
        if layout.kv_type != "f16" and not overrides.kv_type:
            yield "An f16 cache of this length would not fit; q8_0 takes about half the memory."
        tuning = self.records.tuning(self.profile, on_gpu=layout.gpu_layers > 0)
        if tuning and not (overrides.threads or overrides.ubatch) and tuning.ubatch == layout.ubatch:
            yield "The threads and the micro-batch are those that `edgekit bench --tune` found best."

    def _risks(self) -> Iterator[str]:
        keys, values = cache_types(self.layout.kv_type)
        if keys != values:
            yield "Keys and values of different types are reported to slow prefill 20-fold. Use one type for both."
        if "q4_0" in (keys, values):
            yield "A q4_0 cache is reported to break tool use. Prefer --kv-type q8_0."
        low_bit = any(name.startswith(("IQ2", "IQ3")) for name in self.shape.computed_weights)
        if low_bit and self.layout.gpu_layers and self.profile.gpu and self.profile.gpu.toolkit == MISCOMPILING_CUDA:
            yield (
                f"The engine runs on CUDA {MISCOMPILING_CUDA}, which is reported to turn the output of IQ2 and IQ3 "
                "tensors into gibberish. Rebuild it with another release of CUDA (`edgekit doctor` says how), or use a "
                "Q4_K_M file."
            )
