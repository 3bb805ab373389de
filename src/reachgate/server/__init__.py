"""The gateway as a service.

`process` listens and runs the workers. `http` is the application, whose middleware identifies each
request with `auth`. Its routes serve the API, `mcp` and the `console`. Calls go to the pipeline,
and all else goes to `admin`.
"""
