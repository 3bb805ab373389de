"""The decision, as a pure function: no I/O, no clock, no async.

`declarations` is what users write, as data. `Policy` compiles it. `decide(policy, call, facts)`
answers for one call, and is the same code for enforcement, cases, explanations and backtests.

    decide      the steps of a decision. Start here
    inputs      builds what it reads: the `call`, and the `facts` of its run
    rules/      what an agent's rules say about each of the call's `resources`
    limits      rates and budgets
    guard/      holds a call that untrusted text may have caused
    messages    what a refusal tells the model
    arguments/  fits arguments to their schema
    personal/   finds and redacts personal data
    analysis/   compares rules with no call, for `diff` and `who-can`
"""
