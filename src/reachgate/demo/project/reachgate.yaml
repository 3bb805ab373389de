# The demo's project. Edit anything here, and run the demo again to see what changes.
settings:
  agents:
    model: demo:script   # a script, and no real model. Try gpt-4o-mini, with OPENAI_API_KEY set
people:
  alice: {groups: [code-platform, support], admin: true}
