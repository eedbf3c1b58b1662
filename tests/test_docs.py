"""The manual's links lead somewhere, its campaigns load, and its commands exist."""

import re
import shlex
import tomllib
from functools import cache
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from hpctune.cli import hpctune
from hpctune.errors import BadInput
from hpctune.spec.campaign import campaign_of
from hpctune.spec.decoding import decode
from hpctune.spec.schema import NO_COMMAND, CampaignFile

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SHELLS = ("sh", "bash", "shell", "console")
# Where a shell takes the word for a command, and not for a file's or a package's name.
CALL = re.compile(r"(?:^|[;|&($]|\bexec|\b(?:salloc|srun|mpiexec)\b.*?)\s*(?:\S*bin/)?hpctune (.*)")
WRITTEN = re.compile(r"\.toml <<'END'\n(.*?)^END$", re.DOTALL | re.MULTILINE)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page, *languages):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info in languages]


def anchors(page):
    """As GitHub names them."""
    names = []
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            names.append(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-"))
    return {
        f"{name}-{earlier}" if (earlier := names[:at].count(name)) else name
        for at, name in enumerate(names)
    }


def broken_links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    for link in filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline)):
        url = urlsplit(link)
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        if url.scheme:
            continue
        if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
            yield link


def load_campaigns(page, folder):
    """Other blocks are fragments, which need only be TOML."""
    written = (text for script in blocks(page, *SHELLS) for text in WRITTEN.findall(script))
    for text in (*blocks(page, "toml"), *written):
        table = tomllib.loads(text)
        if "knobs" in table and table.keys() & {"command", "goal"}:
            file = decode(text, CampaignFile, command=NO_COMMAND)
            for name in (*file.trial.templates.values(), *file.trial.copy):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).touch()
            campaign_of(file, folder / "shown.toml", is_application="command" not in table)


def calls(script):
    """The words after each `hpctune`, to the end of its command."""
    for line in script.replace("\\\n", " ").splitlines():
        while call := CALL.search(line):
            line = call[1]
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = []
            while (word := lexer.get_token()) is not None and not re.match(r"[();|&<>]", word):
                words.append(word)
            yield words


def usage_errors(page):
    for words in (words for script in blocks(page, *SHELLS) for words in calls(script)):
        try:
            parse(hpctune, words)
        except click.UsageError as error:
            yield f"hpctune {shlex.join(words)}: {error.message}"


def unknown_names(page):
    """In running text, where a command may be incomplete."""
    inline = (child for token in tokens(page) for child in token.children or ())
    for text in (child.content for child in inline if child.type == "code_inline"):
        command, words = hpctune, text.split(" -- ")[0].split()
        if words[:1] != ["hpctune"]:
            continue
        for word in words[1:]:
            context = click.Context(command, **command.context_settings)
            if option := re.match(r"\[?(--[a-z-]+)", word):
                if not any(option[1] in param.opts for param in command.get_params(context)):
                    yield text
            elif isinstance(command, click.Group) and word.islower():
                try:
                    command = command.get_command(context, word)
                except click.UsageError:
                    yield text
                    break


def parse(command, words):
    """Without converting the values, which may be variables or files that do not exist."""
    context = click.Context(command, **command.context_settings)
    _, rest, _ = command.make_parser(context).parse_args(list(words))
    if isinstance(command, click.Group) and rest:
        parse(command.resolve_command(context, rest)[1], rest[1:])


@every_page
def test_links_resolve(page):
    assert not list(broken_links(page))


@every_page
def test_campaigns_load(page, tmp_path):
    load_campaigns(page, tmp_path)


@every_page
def test_commands_and_options_exist(page):
    assert not [*usage_errors(page), *unknown_names(page)]


def test_mistakes_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `A` title\n[good](#a-title) [bad](page.md#other) ![bad](gone.png)\n"
        "`hpctune best KB [--json]` `hpctune run -- c --x` `hpctune best --x` `hpctune threads x`\n"
        "```sh\n"
        'eval "$(hpctune env --kbb a.h5)"\n'
        "hpctune run --kb a.h5 -- ./solver --its-own   # --fine\n"
        "salloc -N2 hpctune campaign \\\n  explore a.toml\n"
        "sbatch $(hpctune best a.h5 --sbatch) --its-own | hpctune bets\n"
        "cat > a.toml <<'END'\n"
        'command = "./solver {blokc}"\n[knobs]\nblock = [1, 2]\nEND\n```\n'
    )
    assert list(broken_links(page)) == ["page.md#other", "gone.png"]
    assert [error.split()[1] for error in usage_errors(page)] == ["env", "campaign", "bets:"]
    assert list(unknown_names(page)) == ["hpctune best --x", "hpctune threads x"]
    with pytest.raises(BadInput, match="blokc"):
        load_campaigns(page, tmp_path)
