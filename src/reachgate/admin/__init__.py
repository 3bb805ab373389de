"""Everything that people see and do, apart from making calls.

The command line, the HTTP routes and the console only parse input and format output. They all call
this package and never the store, so they cannot differ.

Each function takes an `Actor`: who is acting, on which `Deployment`. It returns only what that
actor may see, and raises NotPermitted for what they may not do. Unless it is async, it blocks.

    governance     grants, suspensions, runs and approvals, as `Gateway` offers them
    approvals/     the approver's queue, answers and edits
    proposals      the narrowest grant that would allow a denied call
    keys           keys, sign-in links and console sessions
    callers        which agent and run a key acts as
    logins         tools' OAuth logins
    review/        publishing, reviewing and rolling back a revision
    analysis       diff, backtest and suggest
    explanations/  why a call was decided so, how one would be, and who can reach what
    queries        the trace, runs, users, replay, usage and counts
    history        who did what, when and why
    events         the event stream
    maintenance    verify, prune, move and reload
    erasure        erase, archive and rotate the chain key
    health         the tool checks and the backlog of a running gateway
    hosting        starting and stopping an embedded gateway
    models         the store's value types, which these functions take and return
"""
