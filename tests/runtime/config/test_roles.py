import pytest

from support.harness import call


def warnings(harness):
    checks = harness.cli("doctor", "--json", expect=None).json["checks"]
    return [check["message"] for check in checks if check["name"] == "roles"]


def test_a_file_that_leaves_a_built_in_role_without_tools_gets_a_warning(harness):
    harness.role("assistant", max_steps=3)
    (warning,) = warnings(harness)
    assert "`assistant`" in warning and "extends: assistant" in warning
    ran = harness.cli("run", "Go.", "--role", "assistant", "-m", harness.script(["Hi."]))
    assert warning in ran.stderr


def test_a_role_keeps_the_keys_of_the_one_that_it_extends(harness):
    harness.role("assistant", extends="assistant", max_steps=1)
    harness.role("a", extends="z", permissions={"protected": ["*.txt"]})
    harness.role("z", extends="coder", tools=["read"])
    assert warnings(harness) == []
    read = call("read", file_path=str(harness.write("a.txt")))
    log = harness.play([read, "Done."], "--role", "assistant", expect=4)
    assert {"read", "write", "start_workflow"} <= set(log.requests()[0].tools)
    log = harness.play([read, "Done."], "--role", "a", expect=3)  # as a coder, it may ask
    assert "write" not in log.requests()[0].tools


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ({"a": "codr"}, "`coder`"),
        ({"a": "a"}, "unknown role `a`"),
        ({"a": "b", "b": "a"}, "extend each other"),
    ],
)
def test_a_role_must_extend_one_that_exists(harness, roles, cause):
    for name, base in roles.items():
        harness.role(name, extends=base)
    assert cause in harness.cli("config", expect=2).stderr
