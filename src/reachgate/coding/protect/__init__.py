"""`protect`, `unprotect` and `status`: one person's clients, put behind their personal project.

    survey    what is governed now, and what `protect` would change. It writes nothing
    apply     makes those changes
    undo      undoes them
    hooks     the hook entries in a client's settings
    servers   a server's entry, with the gateway in the server's place
    project   the personal project's files
    journal   each edit of a client's file, with what undoes it

A server keeps its name and its other keys, so its tools keep their names, and the permissions that
the user gave them in the client go on applying.
"""
