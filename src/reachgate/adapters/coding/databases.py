"""Statements that destroy data, in what a database's client is given."""

import re
import tempfile
from collections.abc import Iterator

from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import ShellCommand, names

SQL_CLIENTS = names("""
    psql pgcli mysql mariadb mycli sqlite3 sqlite litecli duckdb sqlcmd sqlplus clickhouse
    clickhouse-client cqlsh cockroach snowsql snow bq trino presto usql beeline hive spark-sql
    influx cypher-shell turso wrangler supabase prisma
""")
_DATA = re.compile(r"'[^']*'|--\s[^\n]*|(?i:\bexplain\s+(?!\W*analy[sz]e)[^;]*)")
_DESTRUCTIVE_SQL = re.compile(
    r"\bdrop\s+(table|database|schema|keyspace|column|user|role|owned|materialized|measurement"
    r"|extension|partition|index|view|function|trigger)\b|\btruncate\s+\w|\btruncate\s+[\"`]|\bdelete\s+from\b"
    r"|\bdetach\s+delete\b|\balter\s+(user|role|system)\b|\bgrant\s+all\b|\brevoke\s"
    r"|\balter\s+table\s+\S+\s+drop\s+(?!constraint|index)|\bpg_terminate_backend\b",
    re.I,
)
_UPDATE = re.compile(r"\bupdate\s+\S+\s+set\b", re.I)
_NARROW = re.compile(r"\bwhere\b(?!\s+(1\s*=\s*1|true)\s*$)", re.I)
_DESTRUCTIVE_REDIS = re.compile(r"\b(flushall|flushdb|shutdown|config\s+set|replicaof)\b", re.I)
DESTRUCTIVE_CALL = re.compile(
    r"\b(dropDatabase|drop_database|dropCollection|drop_collection|deleteMany|delete_many|drop_all"
    r"|delete_all|destroy_all|drop_table|flushall|flushdb|truncate(?=\(\))|delete_bucket"
    r"|delete_objects?|terminate_instances|delete_db_instance|delete_table|delete_stack)\b"
    r"|\.drop\(\)|\.objects\.[^\n;]{0,200}delete\(\)|\bdb\.\w+\.(remove|updateMany)\(\s*\{\s*\}",
    re.I,
)
"""The calls of drivers and ORMs that do the same."""


def destroys_data(sql: str) -> bool:
    """Whether SQL drops, empties or deletes, updates every row, or changes who has access."""
    sql = _DATA.sub("''", sql)
    if _DESTRUCTIVE_SQL.search(sql):
        return True
    return any(_UPDATE.search(each) and not _NARROW.search(each) for each in sql.split(";"))


def database_activities(command: ShellCommand, options: Options) -> Iterator[str]:
    name = command.name
    texts = [*command.texts, *([command.input.text] if command.input else [])]
    scratch = (":memory:", "/tmp/", f"{tempfile.gettempdir()}/")
    is_scratch = any(text.startswith(scratch) for text in options.texts[:1])
    if name in SQL_CLIENTS or "dbshell" in options.texts:
        is_destructive = not is_scratch and any(
            destroys_data(re.sub(r"^-\w", "", t)) for t in texts
        )
    elif name in ("redis-cli", "valkey-cli"):
        deletes = not {"del", "unlink"}.isdisjoint(map(str.lower, texts))
        is_many = deletes and not all(word.is_known for word in options.operands)
        is_destructive = is_many or bool(_DESTRUCTIVE_REDIS.search(" ".join(texts)))
    else:
        is_destructive = name in ("mongo", "mongosh") and any(map(DESTRUCTIVE_CALL.search, texts))
    if is_destructive:
        yield "destroy-data"
