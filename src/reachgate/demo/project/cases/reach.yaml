cases:
  - name: diagnosis can search what has been released
    agent: diagnostic_agent
    operation: code_repo.search_code
    arguments: {keyword: cursor, branch: release}
    expect: allow
  - name: but not unreleased work
    agent: diagnostic_agent
    operation: code_repo.search_code
    arguments: {keyword: cursor, branch: dev}
    expect: deny
  - name: and it cannot write to the customer
    agent: diagnostic_agent
    operation: issue_tracker.create_comment
    arguments: {ticket: T-1042, body: It is fixed.}
    expect: deny
    message_contains: Put your advice in your report.
  - name: triage cannot see the code
    agent: triage_agent
    operation: code_repo.search_code
    arguments: {keyword: cursor}
    expect: deny
