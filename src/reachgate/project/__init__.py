"""A project folder, read into a `Project`: its files, their problems, and its cases.

`reading` parses the YAML, `loading` builds the policy from it, and `lint` checks that. `settling`
makes sure that no file changed meanwhile. `snapshot` is the form in which a revision is stored.

`Project.prepare` (in `project`) turns a caller's arguments into a `Call`. It resolves `paths` on
disk, and refuses the files under `protection`.
"""
