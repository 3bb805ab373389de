"""The web console: pages rendered on the server, which all work without their one small script.

`routing` guards every request and passes a `SignedInRequest` to a handler in `pages`. Handlers
decide nothing: `admin` says what the person may see, and makes the changes.
`i18n` has the translations and formats.

The content security policy allows no outside content, inline script or style, or framing. The
session's cookie is `HttpOnly` and `SameSite=Lax`, and each form needs the session's token and the
same origin. Buttons ignore taps for 0.7 seconds, so that a double tap cannot answer the next
request. Errors in the project's files, and most from tools and providers, are not translated.
"""
