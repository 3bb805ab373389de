"""A shell line is read as bash reads it, or refused."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reachgate.adapters.claude_code import redirected_paths
from reachgate.adapters.shell import lines
from reachgate.adapters.shell.lines import MAX_COMMANDS
from reachgate.adapters.shell.tokens import MAX_DEPTH
from reachgate.base.errors import Refused
from tests.support import program


def parse_line(text, folder):
    """The line as `adapter: claude_code` takes it, with each file as a path and an action."""
    line = lines.parse_line(text, folder, strict=True)
    if line.doubts:
        raise Refused(line.doubts[0].cause)
    line.files = [(path, file.action) for file in line.files for path in redirected_paths(file)]
    return line


def programs(text):
    return " ".join(sorted({command.program for command in parse_line(text, "/w").commands}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("git status && npm test || echo no; ls &", "echo git ls npm"),
        ("""grep -E 'a|b; rm' "x && y > z" a\\;b | wc -l""", "grep wc"),
        ('git commit -m "修复：订单分页 (500); 见 #12"', "git"),
        ("git commit -m \"$(cat <<'EOF'\nFix `a` and $(b); don't.\nEOF\n)\"", "cat git"),
        ("cat <<EOF\nHello $USER, ${HOME}\nEOF\nls", "cat ls"),
        ("cat <<'EOF' | python3 -\nprint(1)\nEOF", "cat python3"),
        ("cat <<EOF && rm x\ntext\nEOF", "cat rm"),
        ("cat <<-EOF\n\ttext\n\tEOF", "cat"),
        ('echo $(date) `id` <(sort a) "${x:-$(pwd)}"', "date echo id pwd sort"),
        ('for f in *.py; do wc -l "$f" "${f%.py}"; done', "wc"),
        ("if [ -f a ] && [[ $a == b* ]]; then make; else ! true; fi", "[ make true"),
        ("while read -r line; do echo $line; done < a", "echo read"),
        ("case $1 in a|b) make;; *) ls;; esac", "ls make"),
        ("(cd src; make) && { ls; pwd; }", "cd ls make pwd"),
        ("npm \\\n  test  # then; rm -rf", "npm"),
        ("\\rm a; 'r'm b; r\"m\" c", "rm"),
        ("timeout -s KILL 5 nice -n 3 env A=1 make", "env make nice timeout"),
        ("find . -name '*.o' -exec rm {} \\; | xargs -0 -I {} cp {} out", "cp find rm xargs"),
        ("bash -lc 'make && sh -c \"rm x\"'", "bash make rm sh"),
        ("command -v rm", "command"),
        ("set -euo pipefail; echo $((1 + 2)) {1..3} $'a\\n' $? 5$", "echo set"),
        ("awk '{print $1}' a; sed -n '1,5p' a; git log --format=%h HEAD~3..@{u}", "awk git sed"),
        ('python3 -c "\nimport os\nprint(os.sep, \\"\\$(x)\\")\n"', "python3"),
        ("curl -s 'http://localhost/?a=1&b=2' -d '{\"a\": [1]}' 2>&1", "curl"),
        ("echo '中文　全角' 中文", "echo"),
        ("python3 - <<'END'\nprint(1)\nEND", "python3"),
        ("git checkout - 2>&1", "git"),
        ("cat <<'EOF' > file | sort\nb\nEOF", "cat sort"),
        ("a <<A && b <<B\n$(c)\nA\n`d`\nB", "a b c d"),
        ("make; if [[ $? -ne 0 ]]; then ls $TMPDIR; fi", "ls make"),
        ("i=0; while ((i < 3)); do make > run$i.log; i=$((i+1)); done", "make"),
        ("for i in $(seq 9); do make > run$i.log; done", "make seq"),
        ("$'\\x72m' a; {ls,b}; echo `echo \\`id\\``", "echo id ls rm"),
        ("", ""),
    ],
)
def test_ordinary_lines(text, expected):
    assert programs(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > out < in 2>> /log", ["write /w/out", "read /w/in", "write /log"]),
        ("a 2>&1 >/dev/null >&2 <&-", []),
        ("a &> 'my file' >& both", ["write /w/my file", "write /w/both"]),
        ("a <<< text > 'it'\\''s'\\!", ["write /w/it's!"]),
        ("> out a", ["write /w/out"]),
        ("cat > out <<'EOF'\n> not\nEOF", ["write /w/out"]),
        ("cat <<'EOF' > out\ntext\nEOF", ["write /w/out"]),
        ("cd src && a | b > out", ["write /w/src/out"]),
        ("cd src && a > out && cd .. && b > top", ["write /w/src/out", "write /w/top"]),
        ("cd src; a > out", ["write /w/out", "write /w/src/out"]),
        ("true || cd src && a > out", ["write /w/out", "write /w/src/out"]),
        ("cd src > out", ["write /w/out"]),
        ("{ cd src; } > out", ["write /w/out"]),
        ("cd $X && a > /w/out", ["write /w/out"]),
        ("for i in 1 2; do a > run$i.log; done", ["write /w/run1.log", "write /w/run2.log"]),
        ("f=a; b || f=c; d > $f", ["write /w/a", "write /w/c"]),
        ("a > /dev/fd/../x > >(b)", ["write /dev/fd/../x"]),
        ("f=a sh -c 'b > $f'", ["write /w/a"]),
        ("[ a > out ]", ["write /w/out"]),
        ("echo $(<in)", ["read /w/in"]),
    ],
)
def test_redirections(text, expected):
    assert [f"{action} {path}" for path, action in parse_line(text, "/w").files] == expected


def test_variables_that_a_program_could_see():
    text = "a=1 make; b=2; PATH=.; export C=1 D; unset E; env F=1 x; for G in a; do x; done; read H"
    assert parse_line(text, "/w").variables == ["a", "PATH", "C", "D", "E", "F", "G", "H"]


@pytest.mark.parametrize(
    "text",
    [
        *("$X a", "$(echo rm) a", "r* a", "~/bin/x", "r\\\nm a", "x=rm; $x a"),
        *("eval x", "trap x EXIT", "alias ls=x", "f() { x; }", "builtin eval x", "coproc x"),
        *("echo 'open", "a &&", "a | | b", "if a; then b", "a )"),
        *("a > $F", "a > *.txt", "cd $X; a > out", "f=a; read f; b > $f", "f=a; . ./b; c > $f"),
        *("for d in a b; do a > out; cd x; done", "f=a; while b; do c > $f; f=$(d); done"),
        *("f=a; f=b > $f", "f=a; sh -c 'b > c$f'"),
        "f=a; for i in 1; do f=$(b); break; f=a; done; c > $f",
        *("echo ${!x}", "echo ${x@P}", "echo $(($(a)))", "echo $(($1))", "echo $[x]"),
        *(f"x=$(a); {use}" for use in ("((x))", "b $((x))", "b ${a[x]}", "b ${y:x}", "b $(($x))")),
        *("x=$(a); [[ $x -eq 1 ]]", "x=$(a); y=x; ((y))", "a 'b[$(c)]'; ((_))"),
        *("[ -v x ]", "printf -v x y", "read 'a[$(x)]'", "a[x]=1", "set -k", "IFS=/; a $HOME"),
        *("echo x | sh", 'bash -c "$X"', "env -S 'x y'", "xargs sh -c"),
        *("cat <<EOF\n EOF\nls", "xargs -I % % a", "timeout $T x", "declare -i x"),
        *("ls`x`", "true {PATH}>out", "a >&'$(b)'", "a \"${x:-'$(b)'}\""),
        "(" * MAX_DEPTH + "a" + " )" * MAX_DEPTH,
        "a\n" * (MAX_COMMANDS + 1),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_cannot_be_told_is_refused(text):
    with pytest.raises(Refused):
        parse_line(text, "/w")


PIECES = (
    *("aa", "bb", " aa ", " bb ", " ", "\n", ";", " && ", " | ", "'", '"', "\\", "#", "$", "`"),
    *("$(", ")", "(", "{ ", "; }", "${x:-", "}", " > ", ">", "<(", "x=", "\\\n", "$x", "! "),
    *(" <<E\n", " <<'E'\n", "\nE\n", "[ ", " ]", "'aa'", '"bb"', "$(bb)", "`bb`", " 2>&1"),
    *("$((", "))", " [[ ", " ]] ", "{", ",", " - ", "$'", " <<-E\n", "\t", "&", " <<<", "=", "["),
)


def check_against_bash(text, folder):
    """Compare the parser with bash, which has no programs here and only reports their names."""
    try:
        line = parse_line(text, str(folder))
    except Refused:
        return
    prelude = 'command_not_found_handle() { printf "%s\\0" "$1" >&$LOG; }; PATH=/absent\n'
    reader, writer = os.pipe()
    subprocess.run(
        [program("bash", "install bash"), "-c", prelude + text],
        env={"LOG": str(writer)},
        pass_fds=[writer],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    os.close(writer)
    with os.fdopen(reader) as log:
        asked = set(log.read().split("\0")[:-1])
    written = set(folder.iterdir())
    for file in written:
        file.unlink()
    assert asked <= {command.program for command in line.commands}
    assert all(
        any(file.match(path) or str(file) == path for path, _ in line.files) for file in written
    )


@settings(max_examples=600)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=7))
def test_bash_does_nothing_that_was_not_seen(pieces, tmp_path):
    check_against_bash("aa " + "".join(pieces), tmp_path)
