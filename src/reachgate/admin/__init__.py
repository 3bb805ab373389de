"""Everything that people see and do, apart from making calls.

The command line, the HTTP routes and the console only parse input and format output. They all call
this package and never the store, so they cannot differ.

Each function takes an `Actor`: who is acting, on which `Deployment`. It returns only what that
actor may see, and raises NotPermitted for what they may not do. Unless it is async, it blocks.

    governance    approvals, grants, suspensions and runs
    proposals     from a denied call to the narrowest grant for it
    keys          keys, sign-in links and console sessions
    callers       which agent and run a key acts as
    review        what reviewers see; `review_actions` publishes, approves and rolls back
    explain       why a call was decided so, how one would be, and who can reach what
    analysis      diff, backtest and suggest
    queries       the trace, runs, replay, usage and counts
    run_access    what the owners of different agents see of one run
    causes        the rule, limit or setting that decided a recorded call
    history       who did what, when and why
    maintenance   verify, prune, move and reload
    health        the checks of `doctor`, on a running gateway
    models        the store's value types, which these functions take and return
"""
