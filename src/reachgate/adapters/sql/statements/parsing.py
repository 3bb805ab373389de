"""A statement's syntax tree, or a refusal if any part of it is not understood."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from reachgate.adapters.sql.config import DialectName
from reachgate.adapters.sql.statements.functions import SPECIAL_SYNTAX
from reachgate.base.errors import Refused
from reachgate.base.text import quote

CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
DEFINITIONS = (exp.Create, exp.Alter, exp.Drop, exp.TruncateTable)

_EXPLAIN = re.compile(
    r"\s*EXPLAIN\b(?:\s*\((?!\s*(?:SELECT|WITH|TABLE|VALUES)\b)[\w\s,]*\)"
    r"|\s+(?:QUERY\s+PLAN|ANALY[SZ]E|VERBOSE|EXTENDED|FORMAT\s*=\s*\w+)(?![\w$]))*",
    re.I,
)
_REPLACE = re.compile(r"\s*REPLACE(?=\s+INTO\s)", re.I)
_TABLE = re.compile(r"\A\s*TABLE(?=\s)", re.I)
_NAME = r"""(?:[\w$]+|"[^"]*"|`[^`]*`|\[[^\]]*\])"""
_ADD_UNTYPED_COLUMN = re.compile(
    rf"\s*ALTER\s+TABLE\s+(?:{_NAME}\.)?{_NAME}\s+ADD\s+(?:COLUMN\s+)?{_NAME}\s*", re.I
)
_VERBS = re.compile(
    r"[\s(]*(SELECT|WITH|VALUES|TABLE|INSERT|UPDATE|DELETE|MERGE|CREATE|ALTER|DROP|TRUNCATE)\b",
    re.I,
)
_SUPPORTED = (
    "Use SELECT, INSERT, UPDATE, DELETE or MERGE, or CREATE, ALTER or DROP on a table, view or "
    "index. To see the tables, use describe."
)
_PROPERTIES = (
    exp.AutoIncrementProperty,
    exp.CharacterSetProperty,
    exp.CollateProperty,
    exp.LikeProperty,
    exp.MaterializedProperty,
    exp.OnProperty,
    exp.RowFormatProperty,
    exp.SchemaCommentProperty,
    exp.StrictProperty,
    exp.WithDataProperty,
)
_ALTERATIONS = (
    exp.AddConstraint,
    exp.AlterColumn,
    exp.AlterRename,
    exp.ColumnDef,
    exp.Drop,
    exp.ModifyColumn,
    exp.RenameColumn,
)
_MODIFIERS = ("DELAYED", "HIGH_PRIORITY", "IGNORE", "LATERAL", "LOW_PRIORITY", "ONLY", "QUICK")
_KNOWN_PARENTS = (
    exp.Column,
    exp.Table,
    exp.TableAlias,
    exp.Schema,
    exp.Join,
    exp.ColumnDef,
    exp.Window,
)
"""The parent nodes in which the analysis knows what a name means."""
_KEYWORDS = frozenset(
    """
    ALL AND AS ASC BETWEEN BY CASE CONFLICT CROSS CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP
    DEFAULT DELETE DESC DISTINCT DO ELSE END EXCEPT EXISTS FROM FULL HAVING IN INNER INSERT
    INTERSECT INTO IS JOIN LEFT LIKE LIMIT MERGE NATURAL NOT NOTHING NULL NULLS OFFSET ON OR OUTER
    RECURSIVE RETURNING RIGHT SELECT SET TABLE THEN UNION UPDATE USING VALUES WHEN WHERE WITH
    FALSE TRUE
    """.split()  # noqa: SIM905
)
_OPEN = TokenType.L_PAREN
_BEFORE_A_TABLE = (
    TokenType.FROM,
    TokenType.JOIN,
    TokenType.STRAIGHT_JOIN,
    TokenType.USING,
    TokenType.COMMA,
    _OPEN,
)
_STEPS_FOR_A_TOKEN = 40
_WITH_SPANS = "delete equality expression insert limit on_conflict order returning update where"
"""The parts of a statement whose place in the text is kept, in `meta["span"]`."""


class Parsed(NamedTuple):
    tree: exp.Expr
    explains: bool
    unresolved_words: Sequence[str]
    """Words that could be columns, and that the parser took for something else."""
    offset: int
    """What to add to a position in the tree to get the position in the outline."""


def parse(outline: str, dialect: DialectName) -> Parsed:
    """Parse one statement. Raises Refused."""
    explain = _EXPLAIN.match(outline)
    text = _TABLE.sub("SELECT * FROM", outline[explain.end() :] if explain else outline)
    if replace := _REPLACE.match(text):
        text = "INSERT OR REPLACE" + text[replace.end() :]
    offset = len(outline) - len(text)
    if dialect == "sqlite" and _ADD_UNTYPED_COLUMN.fullmatch(text):
        text += " BLOB"  # The parser needs a type. SQLite does not.
    if not _VERBS.match(text):
        raise Refused(f"{quote(''.join(text.split()[:1]))} cannot be used. {_SUPPORTED}")
    grammar = sqlglot.Dialect.get_or_raise("postgres" if dialect == "postgresql" else dialect)
    try:
        tokens = grammar.tokenize(text)
        parser = _parser(type(grammar))(dialect=grammar)
        parser.steps = 20_000 + _STEPS_FOR_A_TOKEN * len(tokens)
        (tree,) = parser.parse(tokens, text)
    except Refused:
        raise
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise Refused(
            f"The statement cannot be analysed near {quote(near)}. Check its syntax."
            if near
            else "The statement cannot be analysed. Check its syntax."
        ) from None
    except Exception:  # Whatever stopped the parser, nothing is known of the statement.
        raise Refused("The statement cannot be analysed. Write it more simply.") from None
    _check_whole(tree, tokens)
    _check_keywords(tokens, dialect)
    for node in tree.walk():
        _check(node)
    return Parsed(tree, bool(explain), _unresolved_words(tree, tokens, text), offset)


@cache
def _parser(grammar: type[sqlglot.Dialect]) -> Any:
    base: Any = grammar.parser_class

    class Literal(base):  # type: ignore[misc]
        """A parser that keeps each function call with its written name and all its arguments."""

        FUNCTIONS: dict[str, Any] = {}
        FUNCTION_PARSERS = {k: v for k, v in base.FUNCTION_PARSERS.items() if k in SPECIAL_SYNTAX}
        LAMBDAS = {k: v for k, v in base.LAMBDAS.items() if k is not TokenType.ARROW}  # JSON's.
        UNARY_PARSERS = {  # The base parser drops a plus sign, but `+a` is not the column `a`.
            **base.UNARY_PARSERS,
            TokenType.PLUS: lambda self: exp.Paren(this=self._parse_unary()),
        }
        steps = 0

        def _advance(self, times: int = 1) -> None:
            self.steps -= 1  # Backtracking can take exponential time.
            if self.steps < 0:
                raise Refused("The statement is too complex to analyse. Write it more simply.")
            super()._advance(times)

        def _warn_unsupported(self) -> None:
            """Do nothing. The base parser would log the statement, which is refused anyway."""

        def _parse_term(self, parse_mod: bool = True) -> Any:
            """Parse a term, with all the operators that may follow LIMIT.

            After LIMIT, the base parser reads % as "percent", and knows no other operators.
            """
            return super()._parse_term() if parse_mod else self._parse_bitwise()

    for name in (f"_parse_{part}" for part in _WITH_SPANS.split()):
        setattr(Literal, name, _keeping_span(getattr(base, name)))
    return Literal


def _keeping_span(method: Callable[..., Any]) -> Callable[..., Any]:
    def parse_part(parser: Any, *arguments: Any, **options: Any) -> Any:
        first, index = parser._curr, parser._index
        node = method(parser, *arguments, **options)
        if node is not None and parser._index > index:
            node.meta["span"] = first.start, parser._prev.end
        return node

    return parse_part


def _check_whole(tree: exp.Expr, tokens: Sequence[Token]) -> None:
    if not isinstance(tree, (exp.Query, exp.Values, *CHANGES, *DEFINITIONS)):
        raise Refused(f"This kind of statement cannot be analysed. {_SUPPORTED}")
    queries = sum(token.token_type in (TokenType.SELECT, TokenType.TABLE) for token in tokens)
    if isinstance(tree, DEFINITIONS):
        queries -= any(token.token_type is TokenType.TABLE for token in tokens[:4])
    if queries > sum(1 for _ in tree.find_all(exp.Select)):
        raise Refused(
            "A subquery cannot be analysed. Use SELECT, and quote names that are keywords."
        )


def _check_keywords(tokens: Sequence[Token], dialect: DialectName) -> None:
    """Refuse keywords that a database accepts as table names but the parser skips."""
    unreserved = {TokenType.DESCRIBE, TokenType.FETCH, TokenType.TABLE_SAMPLE}
    unreserved.add(TokenType.VALUES if dialect == "postgresql" else TokenType.LATERAL)
    for before, token, after in _with_neighbours(tokens):
        if token.token_type in unreserved and before in _BEFORE_A_TABLE and after is not _OPEN:
            raise Refused(f"Quote the name {quote(token.text)}.")


def _with_neighbours(tokens: Sequence[Token]) -> Iterator[tuple[TokenType, Token, TokenType]]:
    kinds = [TokenType.SEMICOLON, *(token.token_type for token in tokens), TokenType.SEMICOLON]
    return zip(kinds, tokens, kinds[2:], strict=False)


def _is_word(text: str, token: Token) -> bool:
    return re.fullmatch(r"(?!\d)[\w$]+", text[token.start : token.end + 1]) is not None


def _check(node: exp.Expr) -> None:
    if isinstance(node, exp.Placeholder):
        raise Refused('A placeholder has no value. Give "params", and use one style throughout.')
    understood = not isinstance(node, exp.Command | exp.Parameter | exp.Operator | exp.NextValueFor)
    if isinstance(node, exp.Create | exp.Alter | exp.Drop) and node.parent is None:
        actions = node.args.get("actions") or ()
        understood = node.kind in ("TABLE", "VIEW", "INDEX")
        understood &= all(isinstance(action, _ALTERATIONS) for action in actions)
    elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        # In `UPDATE LOW_PRIORITY users`, the parser takes the table for an alias.
        if not node.this.quoted and node.name.upper() in _MODIFIERS:
            raise Refused(f"Leave out {node.name}, or quote it if it is the table's name.")
    elif isinstance(node, exp.EngineProperty):  # Other engines read files and other servers.
        understood = node.name.lower() in ("innodb", "myisam", "aria", "memory")
    elif isinstance(node, exp.Property):
        understood = isinstance(node, _PROPERTIES)
    elif isinstance(node, exp.Into):  # A temporary table would shadow a real one in later calls.
        understood = not node.args.get("temporary")
    elif isinstance(node, exp.ObjectIdentifier | exp.DataType):  # `::regclass` reads a catalog.
        name = node.name if isinstance(node, exp.ObjectIdentifier) else str(node.args.get("kind"))
        understood = not re.search(
            r"\b_?reg(class|coll|conf|dict|names|oper|proc|role|type)", name, re.I
        )
    if not understood:
        raise Refused(f"{quote(node.sql())} could reach beyond the tables, so it cannot be used.")


def _unresolved_words(tree: exp.Expr, tokens: Sequence[Token], text: str) -> list[str]:
    """The words that could be columns, such as `password` in `SELECT SQL_CACHE password`."""
    identifiers = tree.find_all(exp.Identifier)
    placed = {
        name.meta.get("start") for name in identifiers if isinstance(name.parent, _KNOWN_PARENTS)
    }
    return [
        token.text
        for before, token, after in _with_neighbours(tokens)
        if token.start not in placed
        and (token.token_type is TokenType.IDENTIFIER or _is_word(text, token))
        and token.text.upper() not in _KEYWORDS
        and before not in (TokenType.ALIAS, TokenType.DCOLON)
        and after is not _OPEN
    ]
