"""Personal data: finding it by value, and putting a mask or a token in its place.

`folding` undoes the ways to spell a value, `finders` and `numbers` find values in the folded text,
and `replace` rewrites JSON values by a `Redaction`. `reveal` turns tokens in arguments back.
"""
