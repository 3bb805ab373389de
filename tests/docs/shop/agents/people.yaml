people:
  alice: {admin: true}
  bob: {groups: [payments]}
