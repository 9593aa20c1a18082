from datetime import UTC, datetime

import genai_prices
import pytest

from support.harness import call
from support.wire import RawServer, data, says
from wakeline.events.messages import Usage
from wakeline.events.vocabulary import Route
from wakeline.runtime.config import providers
from wakeline.runtime.models.prices import find_tariff

LOOK = {"calls": [call("glob", pattern="*")], "usage": {"input": 1_000_000}}
A_DOLLAR = {"input": 1, "output": 1}


def test_a_budget_pauses_before_the_next_request_and_a_higher_one_goes_on(harness):
    harness.configure(prices={"openai/m": A_DOLLAR})
    mock = harness.mock([LOOK, LOOK, LOOK, "Done."])
    paused = harness.cli("run", "Go.", "-m", "openai/m", "--budget", "1.5", "--json", expect=4).json
    assert (paused["status"], paused["cost_usd"], len(mock.requests)) == ("paused", 2, 2)
    harness.cli("resume", "last", expect=4)
    assert len(mock.requests) == 2
    assert harness.cli("resume", "last", "--budget", "9", "--json").json["cost_usd"] == 3
    harness.log().assert_clean_audit()


def test_a_failed_attempt_counts_and_is_not_retried_over_the_budget(harness):
    harness.configure(prices={"openai/*": A_DOLLAR}, budget_usd=1)
    broken = [data({"usage": {"prompt_tokens": 1_000_000}}), data({"error": "overloaded"})]
    server = harness.serve(RawServer(broken))
    assert harness.cli("run", "Go.", "-m", "openai/m", "--json", expect=4).json["cost_usd"] == 1
    assert len(server.requests) == 1


def test_a_roles_limits_hold_for_each_turn(harness):
    harness.configure(prices={"script/*": A_DOLLAR})
    harness.role("thrifty", tools=["read"], budget_usd=2)
    harness.role("brief", tools=["read"])
    assert len(harness.play([LOOK] * 40, "--role", "thrifty", expect=4).results) == 2
    harness.cli("resume", "last", expect=4)
    assert len(harness.log().results) == 4
    assert len(harness.play([LOOK] * 40, "--role", "brief", expect=4).results) == 12
    assert len(harness.play([LOOK] * 40, "--max-steps", "3", expect=4).results) == 3


def test_a_budget_with_an_unpriced_model_fails_before_the_first_request(harness):
    mock = harness.mock(["Hi."])
    failed = harness.cli("run", "Go.", "-m", "openai/unheard-of", "--budget", "1", expect=2)
    assert "prices:" in failed.stderr
    assert (mock.requests, harness.logs()) == ([], [])
    assert harness.cli("run", "Go.", "-m", "openai/unheard-of", "--json").json["cost_usd"] is None


@pytest.mark.parametrize("amount", ["nan", "-1", "inf", "1,5"])
def test_a_budget_that_is_no_amount_is_refused(harness, amount):
    assert (
        "--budget"
        in harness.cli("run", "Go.", "-m", "ollama/m", "--budget", amount, expect=2).stderr
    )


def test_local_models_cost_nothing(harness):
    mock = harness.mock([LOOK, "Done."])
    harness.configure(providers={"mine": {"base_url": mock.url, "local": True}})
    for model in ("ollama/m", "mine/m"):
        assert (
            harness.cli("run", "Go.", "-m", model, "--budget", "0", "--json").json["cost_usd"] == 0
        )


def test_a_server_that_reports_no_usage_is_charged_by_estimate(harness):
    harness.configure(prices={"openai/m": A_DOLLAR})
    harness.serve(RawServer(says("Hi.")))
    assert harness.cli("run", "Go.", "-m", "openai/m", "--json").json["cost_usd"] > 0
    assert harness.log().data("assistant/message")[0]["usage"]["estimated"] is True


def test_openrouter_is_priced_by_its_own_listing_which_is_fetched_once(harness):
    mock = harness.mock(
        [{"text": "Hi.", "usage": {"input": 1000, "cache_read": 1000, "output": 10}}]
    )
    pricing = {"prompt": "0.000002", "completion": "0.0001", "input_cache_read": "0.000001"}
    mock.models = [{"id": "a/new", "pricing": pricing}]
    for _ in range(2):
        done = harness.cli("run", "Go.", "-m", "openrouter/a/new", "--budget", "1", "--json")
        assert done.json["cost_usd"] == 0.004
        mock.models = []


@pytest.mark.parametrize(
    "model", ["anthropic/claude-sonnet-4-6", "openai/gpt-5.4", "deepseek/deepseek-flash"]
)
def test_the_cached_tariff_charges_what_the_catalog_does(tmp_path, model):
    route = Route(*model.split("/"))
    find_tariff(route, providers.built_in(), {}, tmp_path)
    tariff = find_tariff(route, providers.built_in(), {}, tmp_path)
    for tokens in (1000, 400_000):
        for hour in (0, 2, 5, 8, 23):
            when = datetime(2026, 12, 1, hour, tzinfo=UTC)
            theirs = genai_prices.calc_price(
                genai_prices.Usage(
                    input_tokens=tokens + 500, cache_read_tokens=500, output_tokens=70
                ),
                route.model,
                provider_id=route.provider,
                genai_request_timestamp=when,
            )
            ours = tariff.cost(Usage(tokens, 70, 500), when.timestamp())
            assert ours == pytest.approx(float(theirs.total_price))
