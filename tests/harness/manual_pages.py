"""Reads the manual's pages, and follows their examples as a reader would.

On a page that is run, a `sh` block holds commands to run, and a block that follows a line like
"`name.py`:" is a file to save. A `console` block is only shown, since it needs something of the
reader's, such as a folder or several GPUs.
"""

import re
import shlex

from harness.paths import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def save_files(workdir, text):
    for path, content in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", text, re.M | re.S):
        workdir.write(path, content)


def commands(workdir, text):
    """Yields each command's arguments. A `*` stands for the paths that exist when it is reached."""
    for line in "".join(blocks(text, "sh")).replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        assert program == "gpuexp", line
        yield [argument for word in words for argument in _expanded(word, workdir.path)]


def _expanded(word, folder):
    matches = sorted(folder.glob(word)) if "*" in word else []
    return [str(path.relative_to(folder)) for path in matches] or [word]


def output_of(workdir, arguments):
    """Runs a command that must succeed."""
    result = workdir.cli(*arguments)
    assert result.returncode == 0, f"{shlex.join(arguments)}\n{result.stdout}{result.stderr}"
    return result.stdout
