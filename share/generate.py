"""Writes the man page, the shell completions and the key table of docs/policy.md.

All come from what the binary prints, and so from its tables. Usage: generate.py BINARY
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Written by share/generate.py; run `make reference` to update it."
FLAG = re.compile(r"^  (?:-(\w), |    )--([\w-]+)(?: (\S+))?\s+(.*(?:\n {30}.*)*)", re.M)
KEY_TABLE = re.compile(r"^\| key \| type \|.*\n(\|.*\n)*", re.M)


@dataclass(frozen=True)
class Flag:
    letter: str
    name: str
    value: str
    help: str

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}", f"--{self.name}"] if self.letter else [f"--{self.name}"]

    @property
    def takes_path(self) -> bool:
        return self.value in ("FILE", "DIR", "PATH")


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    usage: str
    about: list[str]
    flags: list[Flag]
    policy_flags: list[Flag]
    examples: list[str]
    children: dict[str, str]

    @property
    def name(self) -> str:
        return " ".join(self.words)


@dataclass(frozen=True)
class Reference:
    commands: list[Command]
    keys: list[dict[str, str]]

    @property
    def policy_flags(self) -> list[Flag]:
        return next(command.policy_flags for command in self.commands if command.policy_flags)

    def choices(self, flag: Flag) -> str:
        return {
            "profile": "standard strict coding",
            "language": "python bash sh node",
            "set": " ".join(f"{key['key']}=" for key in self.keys),
        }.get(flag.name, "")


def ask(binary: str, *arguments: str) -> str:
    return subprocess.check_output([binary, *arguments], text=True)


def read_flags(section: str) -> list[Flag]:
    return [
        Flag(letter, name, value, " ".join(about.split()))
        for letter, name, value, about in FLAG.findall(section)
    ]


def read_commands(binary: str, *words: str) -> list[Command]:
    usage, *blocks = ask(binary, *words, "--help").strip().split("\n\n")
    sections, about = {}, []
    for block in blocks:
        title, _, rest = block.partition("\n")
        if title.endswith(":") and rest.startswith("  "):
            sections[title.split()[0].rstrip(":")] = rest
        else:
            about.append(" ".join(block.split()))
    command = Command(
        words,
        usage.removeprefix("Usage: "),
        about,
        read_flags(sections.get("Options", "")),
        read_flags(sections.get("Policy", "")),
        [line[2:] for line in sections.get("Examples", "").splitlines()],
        dict(re.findall(r"^  (\w+) +(.*)", sections.get("Commands", ""), re.M)),
    )
    below = [each for name in command.children for each in read_commands(binary, *words, name)]
    return [command, *below]


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return rf"\&{text}" if text.startswith(".") else text


def man_entry(term: str, detail: str, about: str) -> str:
    return f".TP\n\\fB{roff(term)}\\fR {roff(detail)}".rstrip() + f"\n{roff(about)}"


def man_flags(flags: list[Flag]) -> list[str]:
    return [
        man_entry(", ".join(flag.spellings), flag.value, flag.help)
        for flag in flags
        if flag.name != "help"
    ]


def man_command(command: Command) -> list[str]:
    lines = [f'.SS "{roff(command.usage)}"', "\n.PP\n".join(map(roff, command.about))]
    if command.policy_flags:
        lines.append("It takes the policy options.")
    lines += man_flags(command.flags)
    if command.examples:
        lines += [".PP", "Examples:", ".RS", ".nf", *map(roff, command.examples), ".fi", ".RE"]
    return lines


def man_page(reference: Reference) -> list[str]:
    top, *commands = reference.commands
    variables = {
        "FUMEHOOD_TOKEN": "the bearer token for --server",
        "XDG_STATE_HOME": "holds fumehood/audit.jsonl, the audit log; by default ~/.local/state",
        "XDG_CACHE_HOME": "holds what is remembered of interpreters; by default ~/.cache",
    }
    return [
        f'.\\" {NOTICE}',
        '.TH FUMEHOOD 1 "" fumehood',
        ".SH NAME\nfumehood \\- a sandbox for code that AI agents write",
        f".SH SYNOPSIS\n{roff(top.usage)}",
        ".SH DESCRIPTION",
        *map(roff, top.about),
        "Every command takes \\fB\\-\\-help\\fR.",
        *man_flags(top.flags),
        ".SH COMMANDS",
        *(line for command in commands if not command.children for line in man_command(command)),
        '.SH "POLICY OPTIONS"\nLater wins: the profile, the file, then the flags.',
        *man_flags(reference.policy_flags),
        '.SH "POLICY KEYS"',
        *(man_entry(key["key"], f"({key['type']})", key["about"]) for key in reference.keys),
        ".SH ENVIRONMENT",
        *(man_entry(name, "", about) for name, about in variables.items()),
    ]


def bash_values(reference: Reference, command: str, flags: list[Flag]) -> list[str]:
    lines = []
    for flag in (flag for flag in flags if flag.value):
        patterns = " | ".join(f"{command}:{spelling}" for spelling in flag.spellings)
        action = f"words='{reference.choices(flag)}'"
        if flag.takes_path:
            action = "compopt -o dirnames" if flag.value == "DIR" else "compopt -o default"
        lines.append(f"    {patterns}) {action} ;;")
    return lines


def bash(reference: Reference) -> list[str]:
    def spell(flags: list[Flag]) -> str:
        return " ".join(f"--{flag.name}" for flag in flags)

    commands = reference.commands
    lines = [
        f"# {NOTICE}",
        "_fumehood() {",
        "    local word command='' flags='' children='' words=''",
        f"    local policy='{spell(reference.policy_flags)}'",
        '    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do',
        "        [[ $word != -- ]] || { compopt -o default; return; }",
        "        case ${command:+$command }$word in",
        "        " + " | ".join(f"'{command.name}'" for command in commands[1:]) + ")",
        "            command=${command:+$command }$word ;;",
        "        esac",
        "    done",
        "    case $command in",
    ]
    for command in commands:
        flags = spell(command.flags) + (" $policy" if command.policy_flags else "")
        children = " ".join(command.children)
        lines.append(f"""    '{command.name}') children='{children}' flags="{flags}" ;;""")
    lines += ["    esac", "    case $command:$3 in"]
    for command in commands:
        lines += bash_values(reference, f"'{command.name}'", command.flags)
    return [
        *lines,
        *bash_values(reference, "*", reference.policy_flags),
        "    *)",
        "        if [[ $2 == -* ]]; then words=$flags; else words=$children; fi",
        "        [[ -n $words ]] || compopt -o default",
        "        ;;",
        "    esac",
        '    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")',
        "    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace",
        "}",
        "complete -F _fumehood fumehood",
    ]


def quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def zsh_flags(reference: Reference, flags: list[Flag]) -> list[str]:
    specs = []
    for flag in flags:
        words = reference.choices(flag)
        action = f"({words})" if words else " "
        if words.endswith("="):
            action = f'{{compadd -S "" {words}}}'
        if flag.takes_path:
            action = "_files -/" if flag.value == "DIR" else "_files"
        about, value = (re.sub(r"([][:])", r"\\\1", text) for text in (flag.help, flag.value))
        tail = f"[{about}]" + (f":{value}:{action}" if value else "")
        specs += [f"        {quoted(f'*{spelling}{tail}')}" for spelling in flag.spellings]
    return specs


def zsh_command(reference: Reference, command: Command) -> list[str]:
    lines = [f"'{command.name} '*)" if command.words else "*)", "    specs=("]
    lines += zsh_flags(reference, command.flags)
    if command.policy_flags:
        lines.append("        $policy")
    if command.children:
        lines += ["    )", "    children=("]
        lines += [f"        {quoted(':'.join(child))}" for child in command.children.items()]
    return [*lines, f"    ) depth={len(command.words)} ;;"]


def zsh(reference: Reference) -> list[str]:
    lines = ["#compdef fumehood", f"# {NOTICE}", "local depth", "local -a specs children policy=("]
    lines += [*zsh_flags(reference, reference.policy_flags), ")"]
    lines.append('case "${(j: :)words[2,CURRENT-1]} " in')
    for command in reversed(reference.commands):  # a command's children come before it
        lines += zsh_command(reference, command)
    return [
        *lines,
        "esac",
        "shift $depth words",
        "((CURRENT -= depth))",
        "if (($#children)); then",
        "    _arguments $specs '1:command:{_describe command children}'",
        "else",
        "    _arguments -S $specs '*:file:_files'",
        "fi",
    ]


def fish_flags(reference: Reference, flags: list[Flag], start: str) -> list[str]:
    return [
        f"{start} -l {flag.name}"
        + (f" -s {flag.letter}" if flag.letter else "")
        + (" -rF" if flag.takes_path else " -x" if flag.value else "")
        + (f" -a '{words}'" if (words := reference.choices(flag)) else "")
        + f" -d {quoted(flag.help)}"
        for flag in flags
    ]


def fish(reference: Reference) -> list[str]:
    def start(pattern: str) -> str:
        return f"complete -c fumehood -n \"__fumehood_in '{pattern}'\""

    lines = [
        f"# {NOTICE}",
        "function __fumehood_in --description 'Do the words so far match this pattern?'",
        "    set -l words (commandline -opc)",
        '    string match -qr -- "^($argv)" "$words[2..] "; and not contains -- -- $words',
        "end",
    ]
    for command in reference.commands:
        here = start(f"{command.name} \\$" if command.children else f"{command.name} ")
        lines += [
            f"{here} -f -a {name} -d {quoted(about)}" for name, about in command.children.items()
        ]
        lines += fish_flags(reference, command.flags, here)
    takers = "|".join(f"{each.name} " for each in reference.commands if each.policy_flags)
    return lines + fish_flags(reference, reference.policy_flags, start(takers))


def key_table(reference: Reference) -> str:
    def cell(value: str | None) -> str:
        return "" if value is None else f"`{value}`"

    rows = [
        "| key | type | `standard` | `strict` | `coding` | meaning "
        "| a remote request may ask for |",
        "|---|---|---|---|---|---|---|",
    ]
    for key in reference.keys:
        values = [
            cell(key["standard"]),
            *(
                "" if key[name] == key["standard"] else cell(key[name])
                for name in ("strict", "coding")
            ),
        ]
        if key["key"].startswith("validator.deny_"):
            values = ["see below", "see below", ""]
        remote = "" if key["remote"] == "no" else key["remote"]
        rows.append(
            f"| {' | '.join([cell(key['key']), key['type'], *values, key['about'], remote])} |"
        )
    return "\n".join(rows) + "\n"


def generate(binary: str) -> dict[Path, str]:
    keys = json.loads(ask(binary, "policy", "--keys", "--json"))
    reference = Reference(read_commands(binary), keys)
    writers = {
        "man/fumehood.1": man_page,
        "completions/fumehood.bash": bash,
        "completions/fumehood.zsh": zsh,
        "completions/fumehood.fish": fish,
    }
    files = {
        ROOT / "share" / name: "\n".join(write(reference)) + "\n" for name, write in writers.items()
    }
    page = ROOT / "docs/policy.md"
    return {**files, page: KEY_TABLE.sub(lambda _: key_table(reference), page.read_text())}


if __name__ == "__main__":
    for path, text in generate(sys.argv[1]).items():
        path.write_text(text)
