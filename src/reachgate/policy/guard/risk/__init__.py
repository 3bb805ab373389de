"""Risk profiles, and how one is inferred from an operation's declaration.

profile.py     The profile: what harm a call can do, and through which arguments
inference.py   Builds a profile from the steps below, and applies the tool's own `risk:`
signs.py       What a declaration shows: its phrases, arguments, method and annotations
writes.py      Whether the operation reads or writes
kinds.py       Its risks, such as spending or destroying
arguments.py   Which arguments are destinations, targets or code
phrases.py     Names and descriptions as verbs and nouns
vocabulary.py  The English words that all of this goes by; chinese.py maps Chinese terms to them
"""
