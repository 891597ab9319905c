from dataclasses import dataclass
@dataclass(frozen=True)
class Speed:
    depth: int
    first_token_seconds: float
    prefill_tps: float
    decode_tps: float
    decode_range: tuple[float, float]
