# The policy: all that this agent can reach. What no rule allows is refused, and a deny always wins.
agent:
  id: helper
  policies:
    - effect: allow
      operation: [notes.read, notes.list, notes.search]

    - effect: allow
      operation: notes.write
      resource: path:drafts/**
      hint: Save new notes under drafts/. # the model reads this when it is refused

    - effect: ask # held until the owner answers: see `reachgate approvals`
      operation: notes.delete

    - effect: deny
      operation: notes.*
      resource: path:private/**

  guard: true # holds an allowed call if untrusted text may have caused it: see `reachgate risks`

  limits:
    - {operation: notes.write, rate: 10/minute}
