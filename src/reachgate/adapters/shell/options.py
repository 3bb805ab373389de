"""A command's arguments, split into flags and operands."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from reachgate.adapters.shell.words import Word, names

# The flags that take a value, where that matters for finding the subcommand or the files.
_ALWAYS_VALUED = names("""
    --profile --region --project --context --namespace --config --env --environment --app --host
    --port --user --username --cwd --prefix --dir --directory --workspace --filter --registry
    --output --format --message --title --body --name --tag --exclude --include --ignore --grep
    --env-file --kubeconfig --endpoint-url --subscription --zone --account --token --stage --file
    --exclude-dir --ignore-pattern --ignore-path --label --selector --repo --query --description
    --key --cert --cacert --keyfile --ssl-keyfile --private-key --key-file --identity --url
""")
_VALUED = {
    program: names(flags)
    for programs, flags in {
        "git": "-C -c -m -F -b -B -e -o -S -G --git-dir --work-tree --source --author --since",
        "gh glab": "-R -X -f -F -H -t -b -q --method --jq --field --raw-field --notes --input",
        "kubectl oc helm flux": """-n -l -o -c -s --cluster --server --kube-context --as --container
            --replicas""",
        "docker podman nerdctl": """-H -c -p -v -e --volume --mount --pid --cap-add --log-level
            --project-name --project-directory""",
        "docker-compose podman-compose": "-f -p --project-name --project-directory",
        "npm pnpm yarn bun": "-C -w -F --loglevel --userconfig --otp --access",
        "make just task": "-C -f -o -I --justfile",
        "cargo": "-p -Z --package --manifest-path --features --color",
        "go": "-run -bench -o -C -tags -ldflags",
        "mvn mvnw gradle gradlew": "-f -s -p -P -x --tests",
        "pytest jest vitest mocha rspec phpunit": "-k -m -t -g -e",
        "grep egrep fgrep zgrep": "-e -f -m -A -B -C -d --regexp",
        "rg ag ack": "-e -f -g -t -T -m -A -B -C -M -r --regexp --glob --iglob --type --replace",
        "sed gsed": "-e -f --expression",
        "awk gawk mawk": "-F -v -f",
        "jq yq": "-f --indent",
        "head tail": "-n -c",
        "cut": "-d -f -c",
        "sort": "-k -t -o",
        "cp mv ln install": "-t -m -o -g --target-directory",
        "mkdir": "-m",
        "touch": "-d -t -r",
        "truncate": "-s",
        "shred": "-n -s",
        "tar": "-f -C -T -X",
        "zip unzip": "-x -d -P",
        "rsync": "-e -f --rsh --exclude-from",
        "ssh scp sftp ssh-copy-id": "-i -o -F -J -P -R",
        "ssh-keygen": "-f -t -C -N -b -R -F",
        "curl": """-o -d -F -T -H -X -u -A -b -c -w -m -e -x -K -E --data --data-binary --data-raw
            --data-urlencode --json --form --upload-file --header --request --max-time --retry""",
        "wget": "-O -P -o --post-file --body-file --post-data --header --method --output-document",
        "psql pg_dump pg_restore": "-h -p -U -d -c -f -v --command --dbname",
        "mysql mariadb mysqladmin": "-h -P -u -e -D --execute",
        "redis-cli valkey-cli": "-h -p -a -n -u --pattern",
        "heroku fly flyctl": "-a",
        "systemctl": "-H -t",
        "codex": "-s --sandbox",
        "goose migrate": "-dir -path -database",
        "ansible ansible-playbook": "-i -m -a -e -l",
    }.items()
    for program in programs.split()
}
_LONG_WITH_ONE_DASH = names("""
    find go java javac terraform tofu terragrunt xcodebuild openssl ffmpeg gcc g++ cc clang cmake
    sqlite3 duckdb vault keytool networksetup dscl goose migrate
""")


@dataclass
class Options:
    operands: list[Word] = field(default_factory=list)
    flags: list[tuple[str, Word | None]] = field(default_factory=list)
    """Each flag with its value, if it has one. `-rf` is listed as `-r` and `-f`."""

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.operands]

    def has(self, *flags: str) -> bool:
        return any(flag in flags for flag, _ in self.flags)

    def values(self, *flags: str) -> list[Word]:
        return [value for flag, value in self.flags if flag in flags and value is not None]


def options_of(program: str, words: Sequence[Word]) -> Options:
    """Split the arguments of a program, which is given by its usual name."""
    is_compose = program in ("docker", "podman") and any(w.text == "compose" for w in words[:3])
    common = frozenset() if program in ("systemctl", "pip") else _ALWAYS_VALUED  # `--user` differs.
    valued = common | _VALUED.get("docker-compose" if is_compose else program, frozenset())
    return split_options(words, valued, has_clusters=program not in _LONG_WITH_ONE_DASH)


def split_options(
    words: Sequence[Word],
    valued: Collection[str],
    *,
    has_clusters: bool = True,
    only_leading: bool = False,
) -> Options:
    """Split arguments. With `only_leading`, all that follows the first operand is an operand."""
    options, waiting = Options(), list(reversed(words))
    while waiting:
        word = waiting.pop()
        if word.text == "--":
            options.flags.append(("--", None))
            break
        if not re.match(r"--?[^\s-]", word.text):
            options.operands.append(word)
            if only_leading:
                break
            continue
        flag, equals, value = word.text.partition("=")
        if has_clusters and not flag.startswith("--"):
            letters = re.split(r"[^A-Za-z0-9]", word.text[1:65])[0] or word.text[1]
            size = next((i for i, c in enumerate(letters, 1) if f"-{c}" in valued), len(letters))
            options.flags += [(f"-{letter}", None) for letter in letters[: size - 1]]
            flag, equals, value = f"-{letters[size - 1]}", "", word.text[size + 1 :]
        if equals or value:
            options.flags.append((flag, word.with_text(value)))
        elif flag in valued and waiting and not re.fullmatch(r"-[\w-]+", waiting[-1].text):
            options.flags.append((flag, waiting.pop()))
        else:
            options.flags.append((flag, None))
    options.operands += reversed(waiting)
    return options
