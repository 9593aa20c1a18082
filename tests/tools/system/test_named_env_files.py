"""A file such as `prod.env` is treated as `.env` is."""

from support.harness import call

KEY = "Vq3xT8mZ2kLp9RwB"


def test_it_is_masked_and_protected_but_code_that_looks_like_one_is_not(harness):
    harness.write("deploy/prod.env", f"MAILER={KEY}\n")
    harness.write("example.env", "API_KEY=change-me-12345\n")
    harness.write("app.js", "process.env.PORT")
    calls = [
        call("bash", command="grep -rh = ."),
        call("read", file_path="deploy/prod.env"),
        call("bash", command="grep -r process.env ."),
    ]
    log = harness.play([*calls, "Done."], "--gate", "deny")
    search, read, code = log.results
    assert "MAILER=[secret]" in search.text and "change-me-12345" in search.text
    assert read.is_error and "protected" in read.text and KEY not in str(log.events())
    assert "process.env.PORT" in code.text
