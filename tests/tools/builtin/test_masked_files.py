"""The file tools do not show a `.env` value that has reached another file, or overwrite it."""

from support.harness import call
from wakeline.events.secrets.stream import NOTE

KEY = "Vq3xT8mZ2kLp9RwB"
OTHER = "h7Yc4NdF6sGj1XaE"


def test_read_and_grep_mask_what_a_program_wrote_to_a_file(harness):
    harness.write(".env", f"API_KEY={KEY}\n")
    harness.write("app.sh", '. ./.env; echo "start\nusing $API_KEY"')
    # The part of this line that grep shows would start inside the secret.
    harness.write("long.txt", f"{KEY}{' ' * 90}needle{' ' * 500}")
    calls = [
        call("bash", command="sh app.sh > run.log"),
        call("read", file_path="run.log"),
        call("grep", pattern="using", include="*.log"),
        call("grep", pattern="needle", path="long.txt"),
        call("read", file_path="app.sh"),
    ]
    log = harness.play([*calls, "Done."])
    _, read, grep, long, plain = log.results
    assert read.text == f"1\tstart\n2\tusing [secret]\n{NOTE}"
    assert grep.text == f"run.log:2:using [secret]\n{NOTE}"
    assert "needle" in long.text and KEY[-8:] not in str(log.events())
    assert NOTE not in plain.text and "masked" not in plain.value


def test_a_file_that_a_command_made_since_the_last_read_is_learnt(harness):
    harness.write("make.sh", f"mkdir api; echo TOKEN={KEY} > api/.env; echo {KEY} > run.log")
    harness.write("a.txt", "a")
    read = [call("read", file_path=name) for name in ("a.txt", "run.log")]
    log = harness.play([read[0], call("bash", command="sh make.sh"), read[1], "Done."])
    assert log.results[-1].text.startswith("1\t[secret]\n")


def test_a_call_that_was_approved_for_the_file_shows_it(harness):
    harness.write(".env", f"API_KEY={KEY}\n")
    harness.write("shared", f"API_KEY={OTHER}\n")
    (harness.workspace / ".env.local").symlink_to("shared")
    calls = [call("read", file_path=name) for name in (".env", ".env.local", "shared")]
    calls.append(call("grep", pattern="API", path=".env"))
    read, link, target, grep = harness.play([*calls, "Done."], "--allow", "protected").results
    assert KEY in read.text and KEY in grep.text
    assert OTHER in link.text and OTHER not in target.text


def test_the_mask_is_not_written_over_the_value(harness):
    harness.write(".env", f"API_KEY={KEY}\n")
    path = harness.write("app.py", f"key = '{KEY}'\nport = 1\n")
    calls = [
        call("write", file_path="app.py", content="key = '[secret]'\nport = 2\n"),
        call("edit", file_path="app.py", old_string="'[secret]'", new_string="'[secret]' # key"),
        call("edit", file_path="app.py", old_string=KEY, new_string="[secret]"),
        call("edit", file_path="app.py", old_string="port = 1", new_string="mask = '[secret]'"),
    ]
    *refused, beside = harness.play([*calls, "Done."]).results
    assert all(one.is_error and "[secret] stands for" in one.text for one in refused)
    assert not beside.is_error and path.read_text() == f"key = '{KEY}'\nmask = '[secret]'\n"
    content = "key = environ['API_KEY']\nmask = '[secret]'\n"
    harness.play([call("write", file_path="app.py", content=content), "Done."])
    assert path.read_text() == content
