"""The web console: pages rendered on the server, which all work without their one small script.

`routing` guards every request and passes a `SignedInRequest` to a handler in `pages`. Handlers
decide nothing: `admin` says what the person may see, and makes the changes.
`i18n` has the translations and formats.
"""
