"""What the bundled catalog and the config charge for tiers, regions, tools and long prompts."""

import os
from datetime import datetime
from hashlib import sha256
from importlib.util import find_spec

import pytest

from wakeline.events.formats import counts
from wakeline.events.messages import Usage
from wakeline.events.vocabulary import Route
from wakeline.runtime.config.schema import Price
from wakeline.runtime.models.openai import usage_of
from wakeline.runtime.models.prices import find_tariff

SONNET, OPUS = "anthropic/claude-sonnet-4-5", "anthropic/claude-opus-4-8"
USED = {"input_tokens": 100_000, "output_tokens": 10_000}
HOUR = {"cache_creation": {"ephemeral_1h_input_tokens": 50_000}}
SEARCHES = {"server_tool_use": {"web_search_requests": 3}}


@pytest.fixture
def cost(tmp_path):
    def of(model, usage, day="2026-11-01", prices=None):
        tariff = find_tariff(Route(*model.split("/")), {}, prices or {}, tmp_path)
        return tariff.cost(usage, datetime.fromisoformat(day).timestamp())

    return of


@pytest.mark.parametrize(
    ("model", "more", "usd"),
    [
        (SONNET, {"service_tier": "standard", "inference_geo": "not_available"}, 0.45),
        (SONNET, HOUR, 0.75),
        (SONNET, HOUR | {"cache_creation_input_tokens": 60_000}, 0.7875),
        (SONNET, HOUR | {"cache_read_input_tokens": 100_000}, 0.6 + 0.225 + 0.6 + 0.06),
        (SONNET, HOUR | SEARCHES | {"service_tier": "batch"}, 0.375 + 0.03),
        (SONNET, {"service_tier": "priority"}, None),
        (SONNET, {"speed": "fast"}, None),
        ("anthropic/claude-sonnet-4-20250514", {"input_tokens": 300_000}, 1.8 + 0.225),
        ("anthropic/claude-3-haiku", SEARCHES, None),
        (OPUS, {"input_tokens": 300_000}, 1.75),
        (OPUS, {"speed": "fast", "service_tier": "standard"}, 1.5),
        (OPUS, SEARCHES | {"speed": "fast", "inference_geo": "us"}, 1.65 + 0.03),
        (OPUS, {"inference_geo": "mars"}, None),
    ],
)
def test_anthropic(cost, model, more, usd):
    assert cost(model, counts.of_claude(USED | more), "2026-06-01") == pytest.approx(usd)


@pytest.mark.parametrize(
    ("model", "tier", "prompt", "usd"),
    [
        ("openai/gpt-5.5", "default", 100_000, 0.8),
        ("openai/gpt-5.5", "flex", 100_000, 0.4),
        ("openai/gpt-5.5", "priority", 100_000, 2),
        ("openai/gpt-5.5", None, 272_000, 1.66),
        ("openai/gpt-5.5", None, 300_000, 3.45),
        ("openai/gpt-5.5", "flex", 300_000, 1.725),
        ("openai/gpt-5.5", "priority", 300_000, None),
        ("openai/gpt-5.5", "scale", 100_000, None),
        ("google/gemini-3.1-pro-preview", None, 300_000, 1.38),
    ],
)
def test_other_providers(cost, model, tier, prompt, usd):
    used, response = USED | {"input_tokens": prompt}, {"service_tier": tier}
    usage = usage_of(used, "input_tokens", "output_tokens", response)
    assert cost(model, usage) == pytest.approx(usd)


def test_a_tier_is_unknown_under_an_earlier_standard_price(cost):
    usage = Usage(100_000, 0, service_tier="flex")
    assert cost("openai/gpt-5.6-sol", usage, "2026-09-01") == 0.2
    assert cost("openai/gpt-5.6-sol", usage, "2026-08-01") is None


def test_a_sum_of_requests_is_no_long_prompt(cost):
    assert cost("openai/gpt-5.5", Usage(1_000_000, 0, summed=True)) == 5


def test_a_configured_price(cost):
    prices = {"acme/*": Price(input=10, output=0, cache_write=1, service_tiers={"flex": 0.5})}
    usage = counts.of_claude(USED | HOUR)
    assert cost("acme/m", usage, prices=prices) == 2
    assert cost("acme/m", Usage(100_000, 0, service_tier="flex"), prices=prices) == 0.5


def test_what_the_first_release_cached_is_not_used(cost, tmp_path):
    installed = os.stat(find_spec("genai_prices").origin).st_mtime_ns
    name = sha256(f"{installed} {SONNET}".encode()).hexdigest()[:32]
    (tmp_path / "models").mkdir()
    old = '{"tariff":{"terms":[{"price":{"input":3,"output":15}}],"source":"catalog"}}'
    (tmp_path / f"models/{name}.json").write_text(old)
    assert cost(SONNET, counts.of_claude(USED | SEARCHES)) == 0.48
