# A support agent that may do too much. docs/replay.md replays its incident.
settings:
  timezone: Asia/Shanghai
people:
  alice: {groups: [support], admin: true}
  bob: {groups: [order-service, data-platform, marketing-platform]}
