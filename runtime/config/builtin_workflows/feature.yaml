workflow: feature
description: Researches, specifies, implements and tests a feature, then commits it and opens a pull request.
start: research
nodes:
  research:
    type: task
    budget_share: 0.15
    instruction: |
      Phase 1 of 5: research. The PRD, the implementation, tests and shipping follow.
      Find out how the code bears on the request: the files, conventions, tests and risks. Change no code.
      Done means a new Markdown file with your findings, such as docs/features/NAME/research.md.
    next: research-gate
  research-gate:
    {type: gate, checks: [{changes: research, matching: "*.md"}], on_pass: prd, on_fail: research, max_retries: 1}

  prd:
    type: task
    budget_share: 0.1
    instruction: |
      Phase 2 of 5: the PRD. The research is done.
      Say what is to be built and what is not, with acceptance criteria that a test can check. Change no code.
      Done means a new Markdown file, prd.md, beside the research.
    next: prd-gate
  prd-gate:
    {type: gate, checks: [{changes: prd, matching: "*.md"}], on_pass: implement, on_fail: prd, max_retries: 1}

  implement:
    type: task
    budget_share: 0.5
    instruction: |
      Phase 3 of 5: implement. The research and the PRD are done; read them.
      Build what the PRD says, with tests. If a gate failed above, mend what it shows. Do not commit.
      Done means changed files beyond the documents of the earlier phases.
    with_workers: |
      Phase 3 of 5: implement. The research and the PRD are done; read them.
      You are the orchestrator: do not edit the code yourself. Delegate the change and its tests with
      dispatch_worker, in the role `implement`, with a brief that stands alone and has any gate failure
      above. Read each report, and check the files that it changed. Do not commit.
      Done means changed files beyond the documents of the earlier phases.
    next: implement-gate
  implement-gate:
    {type: gate, checks: [{changes: implement}], on_pass: test, on_fail: implement, max_retries: 1}

  test:
    type: task
    budget_share: 0.25
    instruction: |
      Phase 4 of 5: test. The change is made.
      Run the suite, check each acceptance criterion of the PRD, and mend what fails. Never weaken a test.
      Done means that the test command passes, and runs at least one test. The runtime then runs it again.
    with_workers: |
      Phase 4 of 5: test. The change is made.
      Run the suite yourself. Delegate any fix with dispatch_worker, in the role `implement`. Then ask a
      different worker from the one that made the change to `validate` it against the PRD.
      Done means that the test command passes, and runs at least one test. The runtime then runs it again.
    next: test-gate
  test-gate: {type: gate, checks: [tests], on_pass: ship, on_fail: implement, max_retries: 3}

  ship: {type: git, action: pull_request, next: ship-gate}
  ship-gate: {type: gate, checks: [committed]}
