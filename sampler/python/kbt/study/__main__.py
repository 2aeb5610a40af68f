"""python -m kbt.study"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import kbt
from kbt.study import study
from kbt.study._result import printable


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m kbt.study",
        description="Writes under several sampling settings, and says which suit the model.",
        epilog="""Example: python -m kbt.study HuggingFaceTB/SmolLM2-135M-Instruct --prompt 'Tell a story.' """
        """--try '{"temperature": 2, "min_p": 0.1}' '{"temperature": 2, "top_p": 0.95}' --html study.html""",
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face name or folder")
    add("--prompt", metavar="TEXT", nargs="+", action="extend", default=[], help="one or more")
    add("--prompt-file", metavar="FILE", type=Path, help="UTF-8 text with a prompt on each line")
    add(
        "--try",
        dest="settings",
        metavar="SETTINGS",
        nargs="+",
        action="extend",
        help="JSON in any dialect; by default, the model's own and a usual spread",
    )
    add(
        "--dialect",
        choices=kbt.dialects(),
        help="your engine; by default, the one that has the keys",
    )
    add("--seed", type=int, default=0, help="the same for every setting; default 0")
    add("--max-new-tokens", metavar="N", type=int, default=100, help="of each text; default 100")
    add("--html", metavar="FILE", type=Path, help="also writes a page of up to 50,000 steps")
    add("--json", action="store_true", help="prints one JSON object")
    arguments, unknown = parser.parse_known_args()
    if unknown:  # Without any value, which could be a secret.
        flag = re.match(r"-[\w-]*", unknown[0])
        parser.error(f"there is no option {flag[0]}" if flag else "there are too many arguments")
    return arguments


def _read_prompts(path: Path) -> list[str]:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise kbt.BadArgument(f"{path} is not UTF-8 text; save it as that")
    return [line.strip() for line in text.split("\n") if line.strip()]


def _write(path: Path, text: str) -> None:
    """All of the file, or nothing. A device or a pipe cannot be replaced, and has nothing to lose."""
    if path.exists() and not path.is_file():
        path.write_text(text, "utf-8")
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, "utf-8")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _run(arguments: argparse.Namespace) -> None:
    prompts = arguments.prompt
    if arguments.prompt_file:
        prompts += _read_prompts(arguments.prompt_file)
    if not prompts:
        raise kbt.BadArgument("there is no prompt; give --prompt TEXT, or --prompt-file FILE")
    page = arguments.html
    if page and (page.is_dir() or not os.access(page if page.exists() else page.parent, os.W_OK)):
        raise kbt.BadArgument(f"cannot write {page}; give --html a file in a folder that exists")
    if page and page.exists() and arguments.prompt_file and page.samefile(arguments.prompt_file):
        raise kbt.BadArgument(f"--html would replace {page}, which is --prompt-file")
    result = study(
        arguments.model,
        prompts,
        arguments.settings,
        dialect=arguments.dialect,
        seed=arguments.seed,
        max_new_tokens=arguments.max_new_tokens,
        page=page is not None,
    )
    print(json.dumps(result.report) if arguments.json else result)
    if page and result.html:
        _write(page, result.html)


if __name__ == "__main__":
    try:
        _run(_parse())
    except (kbt.Error, OSError) as error:
        sys.exit(f"kbt.study: error: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(130)
