"""A script fails as bubblewrap does on Ubuntu 24.04, and a file stands in for the sysctl."""

import pytest

from wakeline.tools.system.sandbox import apparmor

REFUSALS = [
    "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted",
    "bwrap: setting up uid map: Permission denied",
]


@pytest.fixture
def refuse(harness, monkeypatch):
    def install(message, restricted):
        program = harness.root / "real" / "bwrap"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\necho '{message}' >&2; exit 1")
        program.chmod(0o755)
        (harness.root / "bwrap").symlink_to(program)
        harness.env["PATH"] = f"{harness.root}:{harness.env['PATH']}"
        harness.write_config({})
        monkeypatch.setattr(apparmor, "SETTING_FILE", harness.root / "sysctl")
        if restricted is not None:
            apparmor.SETTING_FILE.write_text(f"{restricted}\n")
        return program

    return install


def sandbox_check(harness):
    checks = harness.cli("doctor", "--json").json["checks"]
    return next(check for check in checks if check["name"] == "sandbox")


@pytest.mark.parametrize("message", REFUSALS)
def test_doctor_gives_a_profile_for_the_real_program(harness, refuse, message):
    program = refuse(message, restricted=1)
    check = sandbox_check(harness)
    assert check["status"] == "warning"
    assert "AppArmor" in check["message"] and message in check["message"]
    assert f'"{program}" flags=(unconfined) {{ userns, }}' in check["message"]
    assert "sudo apparmor_parser -r /etc/apparmor.d/" in check["message"]


def test_a_run_points_to_the_cure(harness, refuse):
    refuse(REFUSALS[0], restricted=1)
    printed = harness.cli("run", "Go.", "-m", harness.script(["Done."])).stderr
    (warning,) = [line for line in printed.splitlines() if "AppArmor" in line]
    assert "`wakeline doctor`" in warning and "not sandboxed" in warning


@pytest.mark.parametrize(
    ("message", "restricted"),
    [
        (REFUSALS[0], 0),
        (REFUSALS[1], None),
        ("bwrap: No permissions to create a new namespace", 1),  # A container's filter says this.
    ],
)
def test_another_cause_is_not_blamed_on_apparmor(harness, refuse, message, restricted):
    refuse(message, restricted)
    said = sandbox_check(harness)["message"]
    assert message in said and "apparmor" not in said.lower()
