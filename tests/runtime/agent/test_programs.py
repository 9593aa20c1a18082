"""What the model is told about other programs is what the gate then does."""

import pytest

from support import subagents
from support.harness import call, needs_sandbox

ASKS = "Your usual programs: git, npm. You can run any other program too"
REFUSES = "Programs that you can run: git, npm. A command with any other is refused."


def context(log):
    return log.assert_message("runtime-context")["content"][0]["text"]


@pytest.mark.parametrize(
    ("required", "flags", "told", "outcome"),
    [
        (["execute"], [], ASKS, "asked"),
        (["execute"], ["--gate", "deny"], REFUSES, "refused"),
        ([], [], REFUSES, "refused"),
        (["execute"], ["--allow", "execute"], None, "ran"),
    ],
)
def test_the_words_fit_the_gate(harness, required, flags, told, outcome):
    harness.role("few", tools=["git", "npm"], permissions={"approval_required": required})
    log = harness.play([call("bash", command="ls"), "Done."], "--role", "few", *flags, expect=None)
    (made,) = log.calls()
    assert outcome == ("asked" if made.text is None else "refused" if made.is_error else "ran")
    assert told in context(log) if told else "any other" not in context(log)


def test_a_child_is_told_of_its_parents_list(harness):
    harness.role("few", tools=["git", "npm"])
    subagents.configure(harness, {"preset": "coder"})
    script = [subagents.parent(subagents.sub("a"), "Done."), subagents.child("a", "Seen.")]
    assert REFUSES in context(harness.play(script, "--role", "few").children()[0])


def test_a_role_without_a_shell_hears_nothing_of_commands(harness):
    harness.role("reader", tools=["read"])
    assert "Commands" not in context(harness.play(["Done."], "--role", "reader"))


@needs_sandbox
def test_a_child_has_the_network_only_if_its_parent_has(harness):
    subagents.configure(harness, {"preset": "assistant"})
    script = [subagents.parent(subagents.sub("a"), "Done."), subagents.child("a", "Seen.")]
    assert "have no network" in context(harness.play(script).children()[0])
    assert "have the network" in context(harness.play(["Done."], "--role", "assistant"))
