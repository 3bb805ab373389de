# The console's demo. Edits take effect once they are published and reviewed: reachgate publish
settings:
  source: published
  agents:
    model: demo:script
people:
  alice: {groups: [code-platform, payments], admin: true}
  bob: {groups: [support]}
