"""Each command that real bash runs for a line is one that the analysis lists, or the line asks."""

import re
import subprocess

import pytest

from reachgate.adapters.shell.lines import parse_line
from reachgate.adapters.shell.words import PLACEHOLDERS
from tests.support import program

FOLLOWED = r"""
for c in 'aa x' 'zz y'; do $c; done
for c in aa 'zz y'; do $c z; done
p=; no && p=y; zz $p x
p='zz x'; no && p=aa; a=($p y); "${a[@]}"
IFS=,; p=zz,x; $p
echo 'zz x y' | while read -r line; do $line; done
printf 'aa x\nzz y\n' | while read -r line; do eval "$line"; done
printf 'x\0y\0' | while read -r -d '' f; do zz "$f"; done
read p <<< 'z\z x'; $p
IFS=, read -ra p <<< zz,x; "${p[@]}"
mapfile -t p <<< 'zz x'; ${p[0]}
f() { local p=aa; }; p=zz; f; $p
f() { declare p=aa; }; p=zz; f; $p
f() { p=zz; return; p=aa; }; f; $p
f() { zz; }; (f() { aa; }); f
f() { zz; }; if no; then f() { aa; }; fi; f
for i in 1 2; do f; f() { zz; }; done
(eval() { aa; }); eval zz
eval() { aa; }; unset -f eval; eval zz
zz() { command zz x; }; zz
command_not_found_handle() { zz; }; absent
trap f EXIT; f() { zz; }
p=aa; trap '$p' EXIT; p=zz
p=aa; trap '$p' EXIT; p=zz; exit
trap -- zz EXIT
eval -- zz
exec -a aa zz
a=(aa no); a[1]=zz; ${a[1]}
a=(zz x); a[1]=y; a[2]=z; "${a[@]}"
set -- zz x; "${@:-aa}"
set --; "${@:-zz}" x
q=; read -r p <<< ${q:+aa}; $p zz
a=(aa zz); a=no; ${a[1]}
declare -A m; m["k"]=x; zz ${m["k"]}
a=(aa zz); ${a[${#a[@]}-1]}
set -- aa; set -eo pipefail zz x; "$@"
set -- zz; shift 2; "$@"
p=zz; export p=aa q=$p; $q
p=zz; unset -f p; $p
readonly p=zz; declare p=aa; $p
echo zz > s; echo aa >> s; . ./s
echo zz > s; no && echo aa > s; . ./s
echo p=zz > s; p=aa; . ./s; $p
eval "$(echo 'aa \"; zz; aa \"')"
$'z\U0000007a'; $'a\541'
zz {a,{b},c}
p=x; zz "${p@Q}"
p=zz; q=p; ${!q} x
if no; then p=aa; elif aa; then p=zz; else p=no; fi; $p
if p=zz; no; then p=aa; else $p; fi
$(echo zz || echo aa) x
$(true) zz
"""
ASKED = r"""
x='a[$(zz)]'; y=x; ((y))
x='a[$(zz)]'; a[x]=1
x='a[$(zz)]'; [ -v "$x" ]
test -v 'a[$(zz)]'
declare -i n; n='a[$(zz)]'
declare -a a='($(zz))'
PS4='$(zz)'; set -x; aa
p=aa; declare -n r=p; r=zz; $p
p=aa; printf -vp zz; $p
p=aa; getopts z p -z; z$p
p=zz; local p=aa; $p
p=zz; p=aa export q; $p
p=aa; shopt -s lastpipe; echo zz | read p; $p
declare p={aa,zz}; $p
compgen -C zz x
jobs -x zz
hash -p ../zz aa; aa
$(echo aa >&2) zz
$(if aa; then echo zz; else echo aa; fi)
$(case a in a) echo zz;; *) echo aa;; esac)
$(! printf z || echo z)
read -r q < /dev/stdin; q=${q}p; p=zz; ${!q}
p=z; ${p/z/&&}
p=azz; ${p#[^z]}
"""


@pytest.fixture
def run_in_bash(tmp_path):
    """The commands that bash runs for a line. Its only programs are stubs that log their words."""
    log = tmp_path / "log"
    (tmp_path / "work").mkdir()
    for name, status in (("aa", 0), ("zz", 0), ("no", 1)):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {log}\nexit {status}\n')
        (tmp_path / name).chmod(0o755)

    def run(text):
        subprocess.run(
            [program("bash", "install bash"), "-c", text],
            env={"PATH": str(tmp_path)},
            cwd=tmp_path / "work",
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        ran = log.read_text().splitlines()
        assert any(command.startswith("zz") for command in ran)
        return ran

    return run


def doubts(line):
    return [doubt.cause for doubt in line.doubts if not doubt.is_minor]


@pytest.mark.parametrize("text", FOLLOWED.strip().splitlines())
def test_each_command_is_listed_with_its_words(text, run_in_bash):
    line = parse_line(text, "/w", strict=False)
    listed = (" ".join([command.program, *command.texts]) for command in line.commands)
    patterns = [".*".join(map(re.escape, PLACEHOLDERS.split(each))) for each in listed]
    assert doubts(line) == []
    for ran in run_in_bash(text):
        assert any(re.fullmatch(pattern, ran) for pattern in patterns), ran


@pytest.mark.parametrize("text", ASKED.strip().splitlines())
def test_a_line_that_hides_a_command_asks(text, run_in_bash):
    run_in_bash(text)
    assert doubts(parse_line(text, "/w", strict=False))


@pytest.mark.parametrize(
    "text",
    [
        *("timeout --signal KILL 5 zz", "nice --adjustment 5 zz", "stdbuf --output L zz"),
        *("xargs -a list zz", "xargs --max-args 1 zz", "/usr/bin/time -o log zz"),
        "alias a=aa b=zz",
    ],
)
def test_a_flags_value_is_not_taken_for_the_program(text):
    assert parse_line(text, "/w", strict=False).commands[-1].program == "zz"


@pytest.mark.parametrize(
    "text",
    [
        "zz " + '"a"' * 150_000,
        "zz " + "$a" * 90_000,
        "x=" + "a" * 900_000 + "; zz $x" * 900,
        "x=" + "a" * 250 + "; zz " + "${x##*b}" * 20_000,
        "echo x > a; echo y > b" + "; cat < a >> b; cat < b >> a" * 60,
    ],
    ids=len,
)
def test_the_work_for_a_line_is_bounded(text):
    assert "too" in doubts(parse_line(text, "/w", strict=False))[-1]
