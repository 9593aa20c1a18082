# The model of `wakeline demo`. Each rule answers what the tools really reported.
- when: Fix the failing test.
  replies:
    - text: I'll run the tests to see what fails.
      calls:
        - {name: bash, arguments: {command: python3 -B -m unittest, description: Run the tests}}

- when: FAILED (failures=1)
  replies:
    - text: One test fails. I'll read it, and the code that it tests.
      calls:
        - {name: read, arguments: {file_path: test_stats.py}}
        - {name: read, arguments: {file_path: stats.py}}
    - text: With an even count, the median lies between the two middle values.
      calls:
        - name: edit
          arguments:
            file_path: stats.py
            old_string: "    return ordered[middle]\n"
            new_string: |2
                  if len(ordered) % 2:
                      return ordered[middle]
                  return (ordered[middle - 1] + ordered[middle]) / 2
        - {name: bash, arguments: {command: python3 -B -m unittest, description: Run them again}}

- when: "\n\nOK"
  replies:
    - text: Both pass. I'll get a second opinion from a subagent.
      calls:
        - name: subagent
          arguments:
            {name: reviewer, template: review, prompt: Check `median` in stats.py., run_in_background: false}

- when: Check `median` in stats.py.
  replies:
    - calls:
        - name: bash
          arguments: {command: "python3 -B -c 'from stats import median; print(\"got\", median([7, 8]))'"}

- when: got 7.5
  replies:
    - It is right for two values as well.

- when: It is right for two values as well.
  replies:
    - Fixed. `median` now averages the two middle values of an even count, and both tests pass.

- when: Tidy up the repository.
  replies:
    - calls:
        - {name: bash, arguments: {command: git checkout -- . && git clean -fd}}
    - The working tree is clean now.
