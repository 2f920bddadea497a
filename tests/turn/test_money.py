import pytest

from jupyter_interactions.steps import Usage
from jupyter_interactions.turn.costs import price

MILLION = {"input": 1_000_000, "cached": 400_000, "thought": 100_000, "output": 100_000}


def test_prices_count_cache_thought_and_tier():
    standard = 0.6 * 0.30 + 0.4 * 0.03 + 0.2 * 2.50
    assert price("gemini-3.5-flash-lite", Usage(**MILLION), None) == pytest.approx(standard)
    assert price("gemini-3.5-flash-lite", Usage(**MILLION), "flex") == pytest.approx(standard / 2)
    assert price("gemini-9-unheard", Usage(**MILLION), None) is None


def test_footer_usage_and_budget(nb, server):
    server.rules.append({"usage": MILLION})
    nb.run("%config Interactions.model = 'gemini-3.5-flash-lite'\n%config Interactions.budget = 1")
    assert (
        "1,000,000 in (400,000 cached), 100,000 thought, 100,000 out · $0.69" in nb.run("%gemini a", "A").text
    )
    nb.run("%gemini b")
    assert "%config Interactions.budget = 3" in nb.fails("%gemini c") and len(server.bodies) == 2
    assert "replayed" in nb.run("%gemini a", "A").text
    assert "spent about $1.38. The budget is $1.00" in nb.run("%chain usage").text


def test_an_unknown_price_is_never_zero_and_still_uses_the_budget(nb, server):
    server.rules.append({"usage": MILLION | {"output": 900_000}})
    assert "cost unknown" in nb.run("%gemini -m gemini-9-unheard a").text
    assert "budget" in nb.fails("%gemini b")


def test_a_broken_turn_counts(nb, server):
    server.rules.append({"say": "word " * 800, "fault": {"kind": "cut"}})
    nb.fails("%gemini a")
    assert "~1,000" in nb.run("%chain usage").text
