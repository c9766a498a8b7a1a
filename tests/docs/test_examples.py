"""The examples of each page, and those of `--help`, work in the order in which a reader meets them."""

import os
import re
import shlex
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import manual
import pytest

from babelens import Library
from babelens.cli import SECTIONS, main
from babelens.cli.options import with_ray_address
from babelens.training.recipes import read_recipe

ONLY_PARSED = re.compile(
    r"^serve|--watch"  # These never end.
    r"|--ray|s3://|/mnt/|DATA/|SCRATCH"  # These need other machines, or data that does not ship.
    r"|^fit|^train(?!.*--(show|list))"  # These take long.
    r"|^describe \S+$|^(curate|augment) .*--(to|translate|translator|draw)\b"  # These fetch models.
)
# In a Python block that holds the key, these calls are only checked against their signatures.
ONLY_BOUND = {
    "s3://": ["babelens.Library.index"],
    "train(": ["babelens.training.gradient.run.train"],
}


def command_lines(script):
    """The arguments of each `babelens`, also where another program starts it. `docker -t` names an image."""
    for line in script.replace("\\\n", " ").splitlines():
        for call in re.findall(r"(?:^|&& \S*|\s-m |^docker run .* )babelens ([^&]*)", line):
            words = shlex.split(call.partition(" > ")[0], comments=True)
            yield [os.path.expanduser(word) for word in words]  # noqa: PTH111  (any text)


def run(arguments, elsewhere=False):
    if elsewhere or ONLY_PARSED.search(" ".join(arguments)):
        commands = manual.commands()
        for command in commands.values():
            command.callback = None
        commands[""].main(with_ray_address(arguments), "babelens", standalone_mode=False)
    else:
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        assert ended.value.code == 0, f"Failed: babelens {shlex.join(arguments)}"


def run_script(script):
    """Returns how many commands it had."""
    elsewhere = bool(re.search("docker run|postgresql://", script))
    if not elsewhere:
        os.environ.update(re.findall(r"(?m)^export (BABELENS_LIBRARY)=(\S+)", script))
    lines = list(command_lines(script))
    for arguments in lines:
        run(arguments, elsewhere)
    return len(lines)


def follow(page):
    """Returns how many examples there were."""
    count = 0
    with patch.dict(os.environ), Library() as library:
        names = {"library": library, "paths": ["a.jpg"], "vectors": library.embed(images="photo.jpg")}
        for block in manual.tokens(page):
            if block.type == "code_block":
                pytest.fail(f"Line {block.map[0] + 1} is an indented block. Fence it, and name its language.")
            elif block.info == "sh":
                count += run_script(block.content)
            elif block.info == "console":  # With the real model's output, which the tiny one does not give.
                count += run_script("\n".join(re.findall(r"(?m)^\$ (.*)", block.content)))
            elif block.info == "python":
                with ExitStack() as stubs:
                    for key, calls in ONLY_BOUND.items():
                        for call in calls if key in block.content else ():
                            stubs.enter_context(patch(call, autospec=True))
                    # The blank lines make a traceback name the page's own line.
                    exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)
                count += 1
            elif block.info == "toml":
                Path("recipe.toml").write_text(block.content, "utf-8")
                read_recipe("recipe.toml")
                count += 1
    return count


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)
def test_the_examples_work(page, at_home):
    written = re.findall(r"(?m)^ *(?:(?:\$ )?babelens [a-z]|```python|```toml)", page.read_text("utf-8"))
    assert follow(page) >= len(written)


def test_the_examples_in_help_work(at_home):
    commands = manual.commands()
    in_order = [
        path for names in SECTIONS.values() for name in names for path in commands if path.startswith(name)
    ]
    assert run_script("\n".join(commands[path].help.partition("\b\n")[2] for path in in_order))


@pytest.mark.parametrize(
    ("language", "example", "complaint"),
    [
        ("sh", "babelens index ~/Nowhere", "Failed: babelens index"),
        ("sh", "true && .venv/bin/babelens search dog --nearest", "Failed: babelens search"),
        ("console", "$ babelens tag --fold\nOutput", "Failed: babelens tag"),
        ("sh", "babelens serve --public", "--public"),
        ("sh", "docker run -v a:/b \\\n  babelens prepare --now", "--now"),
        ("python", "library.search('dog')[0].name", "name"),
        ("python", "library.index('s3://bucket', cluster=True)", "cluster"),
        ("toml", "batch = 3", "batch"),
    ],
)
def test_a_wrong_example_fails(at_home, language, example, complaint):
    (page := at_home / "page.md").write_text(f"```{language}\n{example}\n```\n")
    with pytest.raises(Exception, match=complaint):
        follow(page)
