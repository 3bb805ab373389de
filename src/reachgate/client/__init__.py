"""The client of `reachgate serve`, which `Gateway.connect` uses.

`http` sends the requests. `transport` carries calls, `admin` and `logins` have the other methods of
`Gateway`, and `commands` has what the command line does with `--url`.
"""
