"""Estimated cost, and the kernel's budget."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..errors import BudgetError
from ..settings import Interactions
from ..steps import Json, Usage

TIER_FACTORS = {"flex": 0.5, "deferred": 0.5, "priority": 1.8}
STAND_IN = "gemini-pro-latest"
"""A model with no known price counts against the budget at this one's."""


@dataclass(slots=True)
class Spend:
    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    dollars: float = 0.0
    unpriced: int = 0
    """Requests whose cost is unknown."""
    estimated: bool = False
    """Whether some tokens were counted here, because the service never reported them."""

    def add(self, usage: Usage, cost: float | None, estimated: bool = False) -> None:
        self.merge(Spend(1, usage, cost or 0.0, int(cost is None), estimated))

    def merge(self, other: "Spend") -> None:
        self.requests += other.requests
        self.usage += other.usage
        self.dollars += other.dollars
        self.unpriced += other.unpriced
        self.estimated |= other.estimated

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.dollars

    def label(self) -> str:
        if self.unpriced:
            return f"{dollars(self.dollars)} + unknown" if self.dollars else "cost unknown"
        return dollars(self.dollars) if self.dollars else "free"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def price(model: str, usage: Usage, tier: str | None, wire: Json | None = None) -> float | None:
    """Dollars at Google's list prices, or None if they are not known."""
    import genai_prices

    def count(name: str, key: str, kind: str, field: str) -> int:
        return sum(
            int(item.get(field) or 0) for item in (wire or {}).get(name) or () if item.get(key) == kind
        )

    extras = {
        "input_audio_tokens": count("input_tokens_by_modality", "modality", "audio", "tokens"),
        "output_audio_tokens": count("output_tokens_by_modality", "modality", "audio", "tokens"),
        "output_image_tokens": count("output_tokens_by_modality", "modality", "image", "tokens"),
        "web_searches": count("grounding_tool_count", "type", "google_search", "count"),
    }
    try:
        counts = genai_prices.Usage(
            input_tokens=usage.input,
            cache_read_tokens=usage.cached,
            output_tokens=usage.output + usage.thought,
            **{name: number for name, number in extras.items() if number},
        )
        total = genai_prices.calc_price(counts, model, provider_id="google").total_price
    except (LookupError, ValueError):
        return None
    return float(total) * TIER_FACTORS.get(tier or "", 1.0)


class Ledger:
    """What this kernel has spent."""

    def __init__(self, settings: Interactions) -> None:
        self._settings = settings
        self.by_model: dict[str, Spend] = defaultdict(Spend)
        self.replayed = Spend()
        self.charged = 0.0
        """Dollars counted against the budget."""
        self.reserved = 0.0
        """What the running managed agents are likely to cost."""

    @contextmanager
    def reserving(self, amount: float) -> Iterator[None]:
        if amount:
            self.check(amount + self.reserved)
        self.reserved += amount
        try:
            yield
        finally:
            self.reserved -= amount

    def add(self, model: str, usage: Usage, cost: float | None, estimated: bool) -> None:
        self.by_model[model].add(usage, cost, estimated)
        self.charged += (price(STAND_IN, usage, None) or 0.0) if cost is None else cost

    def check(self, estimate: float = 0.0) -> None:
        budget = self._settings.budget
        if budget is None or self.charged + estimate < budget:
            return
        cause = f"This kernel has spent about {dollars(self.charged)} of its {dollars(budget)} budget"
        cause += (
            f", and this run{' with the running jobs' * bool(self.reserved)} would cost about {dollars(estimate)}"
            if estimate
            else ""
        )
        enough = int(max(budget * 2, (self.charged + estimate) * 1.5)) + 1
        raise BudgetError(
            f"{cause}, so the request was not sent.\nRaise it: %config Interactions.budget = {enough}"
        )
