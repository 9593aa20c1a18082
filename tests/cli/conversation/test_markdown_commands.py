import pytest

from support.harness import rule
from support.library import command, told
from support.terminals import Terminal


@pytest.mark.slow
def test_they_are_completed_listed_and_run_and_built_in_names_win(harness):
    harness.configure(gate_policies={"bash": "ask"})
    front = "---\ndescription: Looks it over\nargument-hint: [file]\n---\n"
    command(harness, "review-pr", f"{front}Review $0: !`echo shelled`")
    command(harness, "plain", "Plainly.")
    command(harness, "cost", "Shadowed.")
    command(harness, "broken", "---\nText")
    script = [rule("Review a.py: shelled", "Reviewed."), rule("Plainly.", "Plain done.")]
    term = Terminal(harness, "-m", harness.script(script), rows=50, columns=160)
    term.say("/help", then=r"^/review-pr +\[file\] Looks it over")
    assert "Shadowed" not in term.text
    term.say("/broken", then="broken.md: its front matter has no closing")
    term.say("/plain", then="Plain done.")
    term.wait_until_idle()
    term.type("/review-")
    term.until(lambda: term.text.count("Looks it over") == 2)
    term.type("pr a.py\r")
    term.see(r"\[y\]")
    term.type("y\r")
    term.see("Reviewed.")
    term.say("/cost", then="script/")
    term.leave()
    assert told(harness.log()) == ["Plainly.", "Review a.py: shelled"]
    harness.log().assert_clean_audit()
