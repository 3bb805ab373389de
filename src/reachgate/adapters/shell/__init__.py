"""What a shell line would do, found without running it.

`parser` turns text into the tree of `syntax`. `lines` walks that tree as the shell would, with
`expansion` for words, `assignments` and `builtins` for what the shell holds, `launchers` for
commands that run others, and `outputs` for what a pipe carries. `options` and `operands` then
read the arguments of one command.
"""
