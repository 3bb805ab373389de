"""The path of a call. Start at `Pipeline.call` in pipeline.py.

    CallRequest  --prepare-->  PreparedCall  --admit-->  AdmittedCall  --execute-->  ExecutionResult
                 --record-->   Completion, which has the caller's Outcome

prepare.py   Checks the arguments, derives the resources and redacts. It reads no store
admit.py     Decides, charges and records in one transaction. No record, no call
execute.py   Calls the adapter, under the timeout and the retry rule
record.py    Masks and trims the result, and writes the outcome
recorder.py  Submits those two writes, and completes them if the caller or the store goes away

A caller that runs the tool itself gets a ticket after `admit`. tickets.py later reads the
`AdmittedCall` back from the trace, and `record` goes on as for any call.

Work that grows with arguments or results runs on the event loop only while they are small, and
otherwise on one of the agent's worker threads. The write lock is held only to store them.
"""
