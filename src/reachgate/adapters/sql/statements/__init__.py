"""Reading a statement's text. Nothing here needs a connection.

    binding     splits the text into `pieces`, and binds its parameters
    parsing     makes the syntax tree, and refuses unknown syntax and `functions`
    scopes      finds the table that each name stands for
    analysis    lists the tables and columns that are touched (`changes`, `projection`)

`comparisons` and `spellings` deal with how a database compares a parameter's value.
"""
