"""Turn a target into a budget of bytes, and a budget into a type for each tensor."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from edgekit.model.header import Header, Tensor, stored_bytes
from edgekit.model.shape import ModelShape, read_shape
from edgekit.profiles.advice import WORKING_CONTEXT
from edgekit.profiles.confirm import EngineProbe
from edgekit.profiles.library import builtin_profiles
from edgekit.profiles.profile import Profile
from edgekit.profiles.speed import Range, decode_range, seconds_per_weight
from edgekit.quant import allocation
from edgekit.quant.device_budget import LOW_BITS, DeviceBudget, TradeOff
from edgekit.quant.targets import TYPES, DeviceTarget, Preference, SizeTarget, Target, TypeTarget
from edgekit.quant.tensors import EMBEDDING, TensorTypes, with_layout
from edgekit.system.display import file_size
from edgekit.system.errors import RefusedError

METADATA_BYTES = 1024  # set aside for the record of source, recipe and licence
_IQ2_SHARE = 0.94  # of the stock file's size: these types exist to be small
_LAPTOP = "cpu-8gb"
_NEED_IMATRIX = ("IQ2", "IQ3_XXS")  # llama.cpp refuses to make these types without an importance matrix


@dataclass(frozen=True)
class Recipe:
    """How to make one output file."""

    target: Target
    file_type: str  # what the file declares: for a size, the stock type nearest to it
    budget: int
    is_stock: bool  # llama.cpp's own layout and rounding
    context: int | None = None
    trade_offs: tuple[TradeOff, ...] = ()
    notes: tuple[str, ...] = ()
    speed_on: Profile | None = None  # the device whose decoding speed the layout weighs


@dataclass(frozen=True)
class SpeedTradeOff:
    """Predictions for the two layouts that `--prefer` chooses between."""

    profile: str
    quality_tps: Range
    speed_tps: Range
    kl_ratio: float  # of the layout for speed to the other


class BitAllocator:
    """Chooses a type for each matrix of one model, and predicts the size of the file."""

    def __init__(
        self,
        base: Header,
        stock_layout: Callable[[str], TensorTypes],
        is_calibrated: Callable[[Tensor], bool],
        probe: EngineProbe,
    ) -> None:
        self._base = base
        self._stock_layout = cache(stock_layout)
        self._probe = probe
        self.matrices = [tensor for tensor in base.tensors if tensor.name in self._stock_layout("Q8_0")]
        # Matrices whose importance will not be known, such as an MTP block's.
        self.uncalibrated = tuple(tensor.name for tensor in self.matrices if not is_calibrated(tensor))
        # Until they are measured, all weights count alike.
        self.sensitivity: Mapping[str, float] = {
            tensor.name: tensor.elements for tensor in self.matrices if tensor.name not in self.uncalibrated
        }

    def with_sensitivity(self, sensitivity: Mapping[str, float]) -> "BitAllocator":
        changed = copy.copy(self)
        changed.sensitivity = sensitivity
        return changed

    def following_stock(self, file_type: str) -> "BitAllocator":
        """An allocator that fits llama.cpp's pattern to any budget. Each bit that it gives divides an error by four."""
        stock = self.stock_layout(file_type)
        return self.with_sensitivity(
            {
                tensor.name: tensor.elements
                * 4 ** (8 * stored_bytes(tensor.elements, stock[tensor.name]) / tensor.elements)
                for tensor in self.matrices
                if tensor.name not in self.uncalibrated
            }
        )

    def overrides(self, file_type: str) -> TensorTypes:
        """Safe types for the uncalibrated tensors whose stock type needs an importance matrix."""
        stock = self._stock_layout(file_type)
        return {
            tensor.name: allocation.safe_type(tensor)
            for tensor in self.matrices
            if tensor.name in self.uncalibrated and stock[tensor.name].startswith(_NEED_IMATRIX)
        }

    def stock_layout(self, file_type: str) -> TensorTypes:
        return {**self._stock_layout(file_type), **self.overrides(file_type)}

    def file(self, types: TensorTypes) -> Header:
        """The header of the file that these types would give."""
        file = with_layout(self._base, types)
        return replace(file, file_bytes=file.file_bytes + METADATA_BYTES)

    def layout_for(self, recipe: Recipe) -> TensorTypes:
        if recipe.is_stock:
            return self.stock_layout(recipe.file_type)
        if isinstance(recipe.target, DeviceTarget) and recipe.context:
            # What fits depends a little on the layout, since an embedding stays in RAM. The smallest is known to fit.
            fitting = self._device_budget(recipe.target, False, recipe.speed_on).largest_budget(recipe.context) or 0
            return self._search(min(recipe.budget, fitting), recipe.speed_on)
        return self._search(recipe.budget, recipe.speed_on)

    def recipe(self, target: Target, *, fast: bool, prefer: Preference | None = None) -> Recipe:
        speed_on = None if fast else _device_to_weigh(target, prefer)
        match target:
            case TypeTarget():
                recipe = self._for_type(target, fast)
            case SizeTarget():
                recipe = self._for_size(target, target.size, fast)
            case DeviceTarget():
                recipe = self._for_device(target, fast, speed_on)
        if not isinstance(target, DeviceTarget) and recipe.budget < self._low_size:
            recipe = replace(recipe, notes=(*recipe.notes, f"Under {LOW_BITS:g} bits a weight costs much quality."))
        return recipe if recipe.is_stock else replace(recipe, speed_on=speed_on)

    def speed_trade_off(self, recipe: Recipe) -> SpeedTradeOff | None:
        """What a layout for speed gains and costs, on the target's device or else on a laptop's CPU."""
        if recipe.is_stock:
            return None
        device = _device_to_weigh(recipe.target, "speed")
        assert device
        layouts = [self._search(recipe.budget, speed_on) for speed_on in (None, device)]
        shapes = [read_shape(self.file(types)) for types in layouts]
        gpu_layers = shapes[0].offloadable_layers if device.gpu else 0
        quality, speed = (decode_range(shape, gpu_layers, device, device.threads) for shape in shapes)
        return SpeedTradeOff(device.name, quality, speed, self._error(layouts[1]) / (self._error(layouts[0]) or 1))

    @cached_property
    def _low_size(self) -> int:
        return int(self._base.parameters * LOW_BITS / 8)

    @cached_property
    def _base_shape(self) -> ModelShape:
        return self._probe.shape(self._base)

    def _search(self, budget: int, speed_on: Profile | None = None) -> TensorTypes:
        best = self._allocate(budget)
        if speed_on is None:
            return best
        seconds = partial(self._seconds, speed_on)
        # At this price, 1% more speed is worth 1% more divergence.
        price = self._error(best) / sum(seconds(tensor, best[tensor.name]) for tensor in self.matrices)
        return self._allocate(budget, lambda tensor, kind: price * seconds(tensor, kind))

    def _error(self, types: TensorTypes) -> float:
        return sum(self.sensitivity.get(name, 0) * allocation.ERRORS[kind] for name, kind in types.items())

    def _seconds(self, device: Profile, tensor: Tensor, kind: str) -> float:
        """The tensor's part of a token's time. An embedding that is not also the head is only looked up."""
        is_looked_up = tensor.name == EMBEDDING and not self._base_shape.tied
        uses = 0 if is_looked_up else 1 if tensor.block is None else self._base_shape.loops
        return uses * tensor.elements * seconds_per_weight(kind, device)

    def _allocate(self, budget: int, time_cost: Callable[[Tensor, str], float] | None = None) -> TensorTypes:
        options = {
            tensor.name: allocation.type_options(
                tensor, self.sensitivity.get(tensor.name), partial(time_cost, tensor) if time_cost else None
            )
            for tensor in self.matrices
        }
        smallest = {name: type_options[0] for name, type_options in options.items()}
        smallest_file = self.file({name: choice.type for name, choice in smallest.items()})
        fixed_bytes = smallest_file.file_bytes - allocation.total_size(smallest)
        return {name: choice.type for name, choice in allocation.allocate(options, budget - fixed_bytes).items()}

    def _stock_size(self, file_type: str) -> int:
        return self.file(self.stock_layout(file_type)).file_bytes

    def _largest_stock_type(self, budget: int) -> str:
        fitting = [name for name in TYPES if self._stock_size(name) <= budget]
        return max(fitting, key=self._stock_size) if fitting else min(TYPES, key=self._stock_size)

    def _file_within(self, budget: int, fast: bool, speed_on: Profile | None = None) -> Header:
        if fast:
            return self.file(self.stock_layout(self._largest_stock_type(budget)))
        return self.file(self._search(budget, speed_on))

    def _for_type(self, target: TypeTarget, fast: bool) -> Recipe:
        stock = self._stock_size(target.label)
        if fast or target.label == "Q8_0":
            return Recipe(target, target.label, stock, is_stock=True)
        budget = int((stock - METADATA_BYTES) * (_IQ2_SHARE if target.label.startswith("IQ2") else 1))
        smallest = self._file_within(0, fast).file_bytes
        notes = (f"{file_size(smallest)} is the least that this model can take.",) if smallest > budget else ()
        return Recipe(target, target.label, max(budget, smallest), is_stock=False, notes=notes)

    def _for_size(self, target: Target, size: int, fast: bool) -> Recipe:
        smallest = self._file_within(0, fast).file_bytes
        if size < smallest:
            raise RefusedError(
                f"{target.label} is too small: this model takes at least {file_size(smallest)} ({smallest:,} bytes). "
                "Ask for that or more."
            )
        if size >= self._stock_size("Q8_0"):
            notes = ("Q8_0 fits, and a larger file would gain nothing.",)
            return Recipe(target, "Q8_0", self._stock_size("Q8_0"), is_stock=True, notes=notes)
        if fast:
            file_type = self._largest_stock_type(size)
            return Recipe(target, file_type, self._stock_size(file_type), is_stock=True)
        nearest = min(TYPES[1:], key=lambda name: abs(self._stock_size(name) - size))
        return Recipe(target, nearest, size, is_stock=False)

    def _device_budget(self, target: DeviceTarget, fast: bool, speed_on: Profile | None) -> DeviceBudget:
        within = cache(partial(self._file_within, fast=fast, speed_on=speed_on))
        smallest, largest = within(0).file_bytes, self._stock_size("Q8_0")
        return DeviceBudget(target.profile, self._probe, self._base_shape, within, smallest, largest)

    def _for_device(self, target: DeviceTarget, fast: bool, speed_on: Profile | None) -> Recipe:
        context = target.context or min(WORKING_CONTEXT, self._base_shape.trained_context)
        device, low_size = self._device_budget(target, fast, speed_on), self._low_size
        size = device.largest_budget(context)
        if size is None:
            advice = _shorter_context(device, low_size) or _shorter_context(device, device.smallest)
            raise RefusedError(
                f"No file of this model leaves room for {context:,} tokens of context on {target.label}. "
                + (advice or "Choose a larger device, or a smaller model.")
            )
        recipe = self._for_size(target, size, fast)
        if size < low_size:
            warning = f"That context leaves under {LOW_BITS:g} bits a weight, which costs much quality."
            recipe = replace(recipe, notes=(f"{warning} {_shorter_context(device, low_size)}".strip(),))
        if not target.profile.gpu and (default := device.default_context(recipe.budget)) < context:
            advice = f"Run it with --ctx {context}. Otherwise it gets {default:,} tokens, which a CPU reads faster."
            recipe = replace(recipe, notes=(*recipe.notes, advice))
        return replace(recipe, context=context, trade_offs=tuple(device.trade_offs(context)))


def _device_to_weigh(target: Target, prefer: Preference | None) -> Profile | None:
    """Unasked, speed counts only on a CPU, where it was measured."""
    if isinstance(target, DeviceTarget):
        return target.profile if prefer == "speed" or not (prefer or target.profile.gpu) else None
    return builtin_profiles()[_LAPTOP] if prefer == "speed" else None


def _shorter_context(device: DeviceBudget, budget: int) -> str:
    """Advice on the context that leaves room for a file of this budget; empty if none does."""
    context = device.longest_context(budget)
    if not context:
        return ""
    return f"With --ctx {context}, a file of {file_size(device.largest_budget(context) or budget)} fits."
