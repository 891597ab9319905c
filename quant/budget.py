"""Turn a target into a budget of bytes, and a budget into a type for each tensor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

from edgekit.model.header import Header, Tensor
from edgekit.model.shape import ModelShape
from edgekit.profiles.advice import WORKING_CONTEXT
from edgekit.profiles.confirm import EngineProbe
from edgekit.quant import allocation
from edgekit.quant.device_budget import LOW_BITS, DeviceBudget, TradeOff
from edgekit.quant.targets import TYPES, DeviceTarget, SizeTarget, Target, TypeTarget
from edgekit.quant.tensors import TensorTypes, with_layout
from edgekit.system.display import file_size
from edgekit.system.errors import RefusedError

METADATA_BYTES = 1024  # set aside for the record of source, recipe and licence
_IQ2_SHARE = 0.94  # of the stock file's size: these types exist to be small
_NEED_IMATRIX = ("IQ2", "IQ3_XXS")  # llama.cpp refuses to make these types without an importance matrix


@dataclass(frozen=True)
class QuantizeMethod:
    """edgekit's improvements on stock quantization, as the GGUF records them. Only ablations turn one off."""

    search: bool = True  # choose a type for each tensor
    feedback: bool = True  # GPTQ
    head: bool = True  # use the output head's importance, too


@dataclass(frozen=True)
class Recipe:
    """How to make one output file."""

    target: Target
    file_type: str  # what the file declares: for a size, the stock type nearest to it
    budget: int
    is_stock: bool  # llama.cpp's own layout and rounding
    method: QuantizeMethod = field(default_factory=QuantizeMethod)
    context: int | None = None
    trade_offs: tuple[TradeOff, ...] = ()
    notes: tuple[str, ...] = ()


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
        if recipe.is_stock or not recipe.method.search:
            return self.stock_layout(recipe.file_type)
        if isinstance(recipe.target, DeviceTarget) and recipe.context:
            # What fits depends a little on the layout, since an embedding stays in RAM. The smallest is known to fit.
            fitting = self._device_budget(recipe.target, fast=False).largest_budget(recipe.context) or 0
            return self._search(min(recipe.budget, fitting))
        return self._search(recipe.budget)

    def recipe(self, target: Target, *, fast: bool) -> Recipe:
        match target:
            case TypeTarget():
                return self._for_type(target, fast)
            case SizeTarget():
                return self._for_size(target, target.size, fast)
        return self._for_device(target, fast)

    @cached_property
    def _base_shape(self) -> ModelShape:
        return self._probe.shape(self._base)

    def _search(self, budget: int) -> TensorTypes:
        options = {
            tensor.name: allocation.type_options(tensor, self.sensitivity.get(tensor.name)) for tensor in self.matrices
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

    def _file_within(self, budget: int, fast: bool) -> Header:
        return self.file(self.stock_layout(self._largest_stock_type(budget)) if fast else self._search(budget))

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

    def _device_budget(self, target: DeviceTarget, fast: bool) -> DeviceBudget:
        within = cache(partial(self._file_within, fast=fast))
        smallest, largest = within(0).file_bytes, self._stock_size("Q8_0")
        return DeviceBudget(target.profile, self._probe, self._base_shape, within, smallest, largest)

    def _for_device(self, target: DeviceTarget, fast: bool) -> Recipe:
        context = target.context or min(WORKING_CONTEXT, self._base_shape.trained_context)
        device = self._device_budget(target, fast)
        low_size = int(self._base.parameters * LOW_BITS / 8)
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
        return replace(recipe, context=context, trade_offs=tuple(device.trade_offs(context)))


def _shorter_context(device: DeviceBudget, budget: int) -> str:
    """Advice on the context that leaves room for a file of this budget; empty if none does."""
    context = device.longest_context(budget)
    if not context:
        return ""
    return f"With --ctx {context}, a file of {file_size(device.largest_budget(context) or budget)} fits."
