# A support agent that may do too much. docs/replay.md follows its incident through to the fix.
settings:
  timezone: Asia/Shanghai
people:
  alice: {groups: [support], admin: true}
  bob: {groups: [order-service, data-platform, marketing-platform]}
