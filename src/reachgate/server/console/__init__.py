"""The web console: pages rendered on the server, with no script at all.

`routing` guards every request and passes a `SignedInRequest` to a handler in `pages`. Handlers
decide nothing: `ConsoleQueries` says what the person may see, and the gateway and `control` make
the changes. `i18n` has the translations and formats.
"""
