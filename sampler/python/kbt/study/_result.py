"""A finished study, as a table, JSON or a page."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any

from kbt.study._advice import in_words

_LEGEND = (
    "Choices: how many equally likely tokens would be as uncertain as a step, after the cut and before "
    "it. Tail: the tokens that the model finds 1,000 times less likely than its best. Molten: steps past "
    "their melting point, where the tail takes over, with the tail left in. Repetition: tokens that end "
    "a repeated run of four."
)


def printable(text: str) -> str:
    """With escapes for whatever a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@dataclass(frozen=True, repr=False)
class Study:
    """`report` is what `--json` prints, and `html` is the page, if one was asked for."""

    report: dict[str, Any]
    html: str | None

    @property
    def settings(self) -> list[dict[str, Any]]:
        """For each setting in order, the table's columns and its `texts`."""
        return list(self.report["settings"])

    @property
    def verdict(self) -> str:
        """One sentence on which settings are safe, and why."""
        return str(self.report["verdict"])

    def __repr__(self) -> str:
        lines = ["     choices   before   molten  from tail  repetition  verdict  setting"]
        for number, s in enumerate(self.settings, 1):
            lines.append(
                f"{number:>3} {s['choices']:8.1f} {s['choices_before_cut']:8.1f} "
                f"{100 * s['molten']:6.0f} % {100 * s['from_tail']:8.1f} % "
                f"{100 * s['repetition']:9.0f} %  {s['verdict']:7}  {printable(s['name'])}"
            )
        lines += ["", textwrap.fill(self.verdict, 100), "", textwrap.fill(_LEGEND, 100)]
        lines += ["", f"The texts start, after {printable(self.report['prompts'][0][:70])}"]
        for number, s in enumerate(self.settings, 1):
            lines.append(f"{number:>3}  {printable(s['texts'][0][:95])}")
        return "\n".join([*lines, "", *map(printable, in_words(self.report["use"]))])

    def _repr_html_(self) -> str | None:
        return self.html and (
            '<iframe title="kbt study" sandbox="allow-scripts" style="width: 100%; height: 46rem; '
            f'border: 0; background: Canvas" srcdoc="{html.escape(self.html)}"></iframe>'
        )
