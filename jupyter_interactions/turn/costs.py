"""Estimated cost, and the kernel's budget."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from ..api.models import LONG_INPUT, STAND_IN, model_of_agent
from ..errors import BudgetError
from ..settings import Interactions
from ..steps import Json, StepDict, Usage

TIER_FACTORS = {"flex": 0.5, "batch": 0.5, "deferred": 0.5, "priority": 1.8}
QUERY_FEE = 0.014
"""Dollars for a Maps query, and for a search where the model's own fee is not listed."""


@dataclass(slots=True)
class Spend:
    """The tokens and dollars of some requests."""

    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    dollars: float = 0.0
    unpriced: int = 0
    """Requests whose cost is unknown."""
    estimated: bool = False
    """Whether some tokens were counted here, because the service never reported them."""
    seconds: float = 0.0
    """How long their answers took, added up."""

    def add(self, usage: Usage, cost: float | None, estimated: bool = False) -> None:
        self.merge(Spend(1, usage, cost or 0.0, int(cost is None), estimated))

    def __add__(self, other: "Spend") -> "Spend":
        both = replace(self)
        both.merge(other)
        return both

    def merge(self, other: "Spend") -> None:
        if not other.requests:
            return
        self.requests += other.requests
        self.usage += other.usage
        self.dollars += other.dollars
        self.unpriced += other.unpriced
        self.estimated |= other.estimated
        self.seconds += other.seconds

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.dollars

    def label(self) -> str:
        if self.unpriced and self.dollars:
            return f"{dollars(self.dollars)} + unknown"
        if self.unpriced:
            return "cost unknown"
        if self.dollars:
            return dollars(self.dollars)
        return "free"


def dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "<$0.0001"
    if 0 < amount < 0.1:
        return f"${amount:.4f}"
    return f"${amount:,.2f}"


def price(model: str, usage: Usage, tier: str | None, wire: Json | None = None) -> float | None:
    """Dollars at Google's list prices, or None if they are not known."""
    import genai_prices

    def count(name: str, kind: str) -> int:
        return sum(
            int(item.get("tokens") or 0)
            for item in (wire or {}).get(name) or ()
            if item.get("modality") == kind
        )

    extras = {
        "input_audio_tokens": count("input_tokens_by_modality", "audio"),
        "output_audio_tokens": count("output_tokens_by_modality", "audio"),
        "output_image_tokens": count("output_tokens_by_modality", "image"),
        "output_video_tokens": count("output_tokens_by_modality", "video"),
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
    return float(total) * TIER_FACTORS.get(tier or "", 1.0) + _fees(model, _queries(wire or {}))


def agent_price(settings: Json, usage: Usage, tier: str | None, wire: Json, steps: list[StepDict]) -> float:
    """A managed agent bills as its model does. Its usage sums many calls, so the rate for long input does not apply."""
    model = settings.get("agent_config", {}).get("model") or model_of_agent(settings["agent"])
    queries = _queries(wire)
    if not queries["google_search"]:  # Deep Research may report none, though its steps show them
        calls = [step.get("arguments") or {} for step in steps if step["type"] == "google_search_call"]
        queries["google_search"] = sum(len(call.get("queries") or [None]) for call in calls)
    return _at_rates(usage, _rates(model, tier, False)) + _fees(model, queries)


def _queries(wire: Json) -> Counter[str]:
    queries: Counter[str] = Counter()
    for item in wire.get("grounding_tool_count") or ():
        queries[item.get("type")] += int(item.get("count") or 0)
    return queries


def _fees(model: str, queries: Counter[str]) -> float:
    """For Google's own tools. The tier does not change them."""
    import genai_prices

    fees = queries["google_maps"] * QUERY_FEE
    if searches := queries["google_search"]:
        listed = 0.0
        with suppress(LookupError, ValueError):
            usage = genai_prices.Usage(web_searches=searches)
            listed = float(genai_prices.calc_price(usage, model, provider_id="google").total_price)
        fees += listed or searches * QUERY_FEE
    return fees


def budget_price(model: str, usage: Usage, tier: str | None) -> float:
    """Quickly, and at the stand-in's prices if the model's are not known."""
    return _at_rates(usage, _rates(model, tier, usage.input > LONG_INPUT))


def _at_rates(usage: Usage, rates: tuple[float, float, float]) -> float:
    input, cached, output = rates
    return (
        (usage.input - usage.cached) * input + usage.cached * cached + (usage.output + usage.thought) * output
    )


@cache
def _rates(model: str, tier: str | None, long: bool) -> tuple[float, float, float]:
    """Dollars for a token of input, of cached input and of output."""
    count = LONG_INPUT * 2 if long else 1000

    def cost(usage: Usage) -> float:
        known = price(model, usage, tier)
        if known is None:
            return price(STAND_IN, usage, None) or 0.0
        return known

    input = cost(Usage(input=count))
    cached = cost(Usage(input=count, cached=count))
    output = cost(Usage(input=count, output=count)) - input
    return input / count, cached / count, output / count


class Ledger:
    """What this kernel has spent. Only the background loop changes it."""

    def __init__(self, settings: Interactions) -> None:
        self.settings = settings
        self.by_model: dict[str, Spend] = {}
        """Replaced, and never changed, so that the kernel's thread may read it at any time."""
        self.replayed = Spend()
        self.longest_output: dict[str, int] = defaultdict(int)
        """Tokens, with thought, by the model that was asked for."""
        self._charged = 0.0
        self.share: Callable[[float], None] = lambda _: None
        """Tells the processes that share this budget of a charge."""
        self.charged_elsewhere: Callable[[], float] = lambda: 0.0

    @property
    def budget(self) -> float | None:
        return self.settings.budget

    @property
    def charged(self) -> float:
        """Dollars counted against the budget."""
        return self._charged + self.charged_elsewhere()

    def add(self, model: str, usage: Usage, cost: float | None, estimated: bool) -> float:
        """Gives what was counted against the budget."""
        spend = replace(self.by_model.get(model, Spend()))
        spend.add(usage, cost, estimated)
        self.by_model = self.by_model | {model: spend}
        charge = cost
        if charge is None:
            charge = budget_price(STAND_IN, usage, None)
        self._charged += charge
        self.share(charge)
        return charge

    def note_output(self, model: str, usage: Usage) -> None:
        self.longest_output[model] = max(self.longest_output[model], usage.output + usage.thought)

    def check(self, estimate: float = 0.0) -> None:
        if self.budget is not None and self.charged + estimate >= self.budget:
            raise self.refusal(estimate)

    def refusal(self, estimate: float, held: float = 0.0) -> BudgetError:
        budget, charged = self.budget or 0.0, self.charged
        cause = f"This kernel has spent about {dollars(charged)} of its {dollars(budget)} budget"
        if charged < budget:
            what = "this run with the running jobs" if held else "this run"
            cause += f", and {what} would cost about {dollars(estimate + held)}"
            charged += estimate + held
        enough = int(max(budget * 2, charged * 1.5)) + 1
        return BudgetError(
            f"{cause}, so the request was not sent.\nRaise it: %config Interactions.budget = {enough}"
        )
