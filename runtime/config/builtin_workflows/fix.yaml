workflow: fix
description: Makes a small change, gets the tests to pass, and commits once a person approves.
start: fix
nodes:
  fix:
    type: task
    instruction: |
      Make the smallest change that meets the request, with a test that shows it. Do not commit.
      Done means that the test command passes, and runs at least one test.
    next: tests
  tests: {type: gate, checks: [tests], on_pass: review, on_fail: fix, max_retries: 3}
  review: {type: human, question: "Commit this fix?", next: commit, on_revise: fix}
  commit: {type: git}
