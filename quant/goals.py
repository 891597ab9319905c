"""Turn a wish into a budget of bytes, and a budget into a layout."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from edgekit.display import file_size
from edgekit.errors import RefusedError
from edgekit.model.header import Header
from edgekit.model.shape import read_shape
from edgekit.profiles.advice import WORKING_CONTEXT
from edgekit.quant import layout
from edgekit.quant.device import LOW_BITS, Fitter, TradeOff
from edgekit.quant.tensors import Layout, with_layout
from edgekit.quant.wishes import TYPES, ByDevice, BySize, ByType, Wish

METADATA_BYTES = 1024  # set aside for the record of source, recipe and licence
_IQ2_SHARE = 0.94  # these types exist to be small


@dataclass(frozen=True)
class Method:
    """All on, unless the point is to measure what one of them gains."""

    search: bool = True
    feedback: bool = True
    head: bool = True  # weigh the output head's columns, too


@dataclass(frozen=True)
class Goal:
    wish: Wish
    file_type: str  # what the file declares: for a size, the stock type nearest to it
    budget: int
    is_stock: bool  # llama.cpp's own layout and rounding
    method: Method = field(default_factory=Method)
    context: int | None = None
    trade_offs: tuple[TradeOff, ...] = ()
    notes: tuple[str, ...] = ()


class Sizer:
    """Knows what each layout of one model would weigh."""

    def __init__(self, base: Header, stock_layout: Callable[[str], Layout]) -> None:
        self._base = base
        self._stock_layout = cache(stock_layout)
        self.matrices = [tensor for tensor in base.tensors if tensor.name in self._stock_layout("Q8_0")]
        self._uncalibrated: Collection[str] = ()
        # Until they are measured, all weights count alike.
        self.sensitivity: Mapping[str, float] = {tensor.name: tensor.elements for tensor in self.matrices}

    def set_aside(self, uncalibrated: Collection[str]) -> None:
        self._uncalibrated = uncalibrated
        self.sensitivity = {name: value for name, value in self.sensitivity.items() if name not in uncalibrated}

    def overrides(self, file_type: str) -> Layout:
        """Where the stock type needs an importance matrix, and the tensor has none."""
        stock = self._stock_layout(file_type)
        return {
            tensor.name: layout.safe_type(tensor)
            for tensor in self.matrices
            if tensor.name in self._uncalibrated and stock[tensor.name].startswith(("IQ2", "IQ3_XXS"))
        }

    def stock_layout(self, file_type: str) -> Layout:
        return {**self._stock_layout(file_type), **self.overrides(file_type)}

    def file(self, types: Layout) -> Header:
        file = with_layout(self._base, types)
        return replace(file, file_bytes=file.file_bytes + METADATA_BYTES)

    def searched(self, budget: int) -> Layout:
        options = {t.name: layout.choices(t, self.sensitivity.get(t.name)) for t in self.matrices}
        smallest = {name: ladder[0] for name, ladder in options.items()}
        fixed = self.file({name: c.type for name, c in smallest.items()}).file_bytes - layout.total_size(smallest)
        return {name: choice.type for name, choice in layout.allocate(options, budget - fixed).items()}

    def layout_for(self, goal: Goal) -> Layout:
        if goal.is_stock or not goal.method.search:
            return self.stock_layout(goal.file_type)
        if isinstance(goal.wish, ByDevice) and goal.context:
            # What fits depends a little on the layout, since an embedding stays in RAM. The smallest is known to fit.
            return self.searched(min(goal.budget, self._fitter(goal.wish, fast=False).best(goal.context) or 0))
        return self.searched(goal.budget)

    def goal(self, wish: Wish, *, fast: bool) -> Goal:
        match wish:
            case ByType():
                return self._for_type(wish, fast)
            case BySize():
                return self._for_size(wish, wish.size, fast)
        return self._for_device(wish, fast)

    def _stock_size(self, file_type: str) -> int:
        return self.file(self.stock_layout(file_type)).file_bytes

    def _stock_within(self, budget: int) -> str:
        fitting = [name for name in TYPES if self._stock_size(name) <= budget]
        return max(fitting, key=self._stock_size) if fitting else min(TYPES, key=self._stock_size)

    def _within(self, budget: int, fast: bool) -> Header:
        return self.file(self.stock_layout(self._stock_within(budget)) if fast else self.searched(budget))

    def _for_type(self, wish: ByType, fast: bool) -> Goal:
        stock = self._stock_size(wish.label)
        if fast or wish.label == "Q8_0":
            return Goal(wish, wish.label, stock, is_stock=True)
        budget = int((stock - METADATA_BYTES) * (_IQ2_SHARE if wish.label.startswith("IQ2") else 1))
        smallest = self._within(0, fast).file_bytes
        notes = (f"{file_size(smallest)} is the least that this model can take.",) if smallest > budget else ()
        return Goal(wish, wish.label, max(budget, smallest), is_stock=False, notes=notes)

    def _for_size(self, wish: Wish, size: int, fast: bool) -> Goal:
        smallest = self._within(0, fast).file_bytes
        if size < smallest:
            raise RefusedError(
                f"{wish.label} is too small: this model takes at least {file_size(smallest)} ({smallest:,} bytes). "
                "Ask for that or more."
            )
        if size >= self._stock_size("Q8_0"):
            notes = ("Q8_0 fits, and a larger file would gain nothing.",)
            return Goal(wish, "Q8_0", self._stock_size("Q8_0"), is_stock=True, notes=notes)
        if fast:
            return Goal(wish, name := self._stock_within(size), self._stock_size(name), is_stock=True)
        return Goal(wish, min(TYPES[1:], key=lambda name: abs(self._stock_size(name) - size)), size, is_stock=False)

    def _fitter(self, wish: ByDevice, fast: bool) -> Fitter:
        within = cache(partial(self._within, fast=fast))
        return Fitter(wish.profile, within, within(0).file_bytes, self._stock_size("Q8_0"))

    def _for_device(self, wish: ByDevice, fast: bool) -> Goal:
        context = wish.context or min(WORKING_CONTEXT, read_shape(self._base).trained_context)
        fitter, low = self._fitter(wish, fast), int(self._base.parameters * LOW_BITS / 8)
        size = fitter.best(context)
        offer = ""
        if (size or 0) < low:
            for budget in (low, fitter.smallest) if size is None else (low,):
                if longest := fitter.longest_context(budget):
                    fitting = file_size(fitter.best(longest) or budget)
                    offer = f"With --ctx {longest}, a file of {fitting} fits."
                    break
        if size is None:
            raise RefusedError(
                f"No file of this model leaves room for {context:,} tokens of context on {wish.label}. "
                + (offer or "Choose a larger device, or a smaller model.")
            )
        goal = self._for_size(wish, size, fast)
        warning = f"That context leaves under {LOW_BITS:g} bits a weight, which costs much quality. {offer}".strip()
        notes = (warning,) if size < low else goal.notes
        return replace(goal, context=context, trade_offs=tuple(fitter.trade_offs(context)), notes=notes)
