"""`typemerge bench link`: times whole links, each in a process of its own."""

import math
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from typemerge._base.errors import TypemergeError, UsageError
from typemerge._base.files import StrPath, file_identity
from typemerge._base.outputs import refuse_overwriting, write_file
from typemerge._base.results import Result, plain
from typemerge._base.text import encode, json_text, printable
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.objects import scan_inputs
from typemerge._inputs.paths import InputPaths, expand_inputs
from typemerge._inputs.servers import ServerFinder
from typemerge._response import expand_response_files, quote_argument
from typemerge._tools.bench import gate
from typemerge._tools.bench.baseline import MOST_RUNS, Recording, describe_machine, fingerprint, read_baseline
from typemerge._tools.bench.estimates import LEAST_RUNS
from typemerge._tools.bench.measure import TYPEMERGE, Command, CommandFailed, alternate, join_command, split_command
from typemerge._tools.bench.series import OUTSIDE, Series

# A gate that cannot tell yet takes as many runs again, until it has had this many batches.
_MOST_BATCHES = 3
_MOST_ASKED = MOST_RUNS // (_MOST_BATCHES + 1)
_ERROR_PREFIX = "typemerge: error: "


class BenchLinkResult(Result):
    files_read: tuple[str, ...] = ()  # Only the links read any, in their own processes.
    recording: Recording
    baseline: Recording | None = None
    max_regression: float | None = None
    link_output: str = ""  # What the last link printed.
    _unreported: bool = False  # The subject is `typemerge-link`, and some run of it gave no phases.

    @property
    def comparisons(self) -> list[gate.Comparison]:
        """With the other command and then with the baseline, where there are such. The gate judges the last."""
        now = self.recording
        found = [gate.compare_with_other(now.link, now.against)] if now.against else []
        return [*found, gate.compare_with_baseline(now, self.baseline)] if self.baseline else found

    @property
    def verdict(self) -> gate.Verdict | None:
        """None if no limit was set."""
        return None if self.max_regression is None else gate.judge(self.comparisons[-1], self.max_regression)[0]

    @property
    def reason(self) -> str:
        return "" if self.max_regression is None else gate.judge(self.comparisons[-1], self.max_regression)[1]

    @property
    def warnings(self) -> tuple[str, ...]:
        now, baseline = self.recording, self.baseline
        found = now.differences(baseline) if baseline else []
        if baseline and (now.against or baseline.against) and not gate.share_reference(now, baseline):
            found.append("the baseline's --against differs, so times are compared with it, and not ratios")
        if self._unreported:
            found.append("typemerge-link gave no phases, so it wrote no PDB or left that to the linker")
        if (share := _start_up_share(now.link)) > 0.5:
            found.append(f"{share:.0%} of the time is start-up and exit, which hides a change in the link's own work")
        everything = {"the link": now.link, "the other command": now.against}
        if baseline:
            everything |= {"the baseline": baseline.link, "the baseline's other command": baseline.against}
        for name, series in everything.items():
            if series:
                found += (f"run {number} of {name} is rejected: {why}" for number, why in series.rejected)
        return tuple(map(printable, found))

    def as_json(self) -> dict[str, Any]:
        """What `--json` writes. It also serves as a baseline."""
        outcome = ("comparisons", "max_regression", "verdict", "reason", "warnings")
        return self.recording.as_json() | {name: plain(getattr(self, name)) for name in outcome}


def _start_up_share(series: Series) -> float:
    """0 if the command gave no phases."""
    outside, wall = series.own_times().get(OUTSIDE), series.median("wall_ns")
    return outside.value / wall.value if outside and wall else 0


def bench_link(
    inputs: StrPath | Iterable[StrPath] = (),
    output: StrPath | None = None,
    *,
    options: Sequence[StrPath] = (),
    command: str | Sequence[StrPath] | None = None,
    prepare: str | Sequence[str] = (),
    runs: int = 10,
    warmup: int = 1,
    against: str | Sequence[StrPath] | None = None,
    save: StrPath | None = None,
    compare: StrPath | None = None,
    max_regression: float | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> BenchLinkResult:
    """Time `typemerge link`, or any command. A regression is not raised: see the result's `verdict`.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        output: The PDB; by default one in a temporary folder.
        options: Further words for its command line, such as `["-j", "2"]`.
        command: Time this instead, as a line or as words. Inputs then only say what a baseline was taken on.
        prepare: A command line to run, untimed, before each run; or two, of which the second is for `against`.
        runs: How many runs to measure.
        warmup: How many to make before those.
        against: A command to run in alternation with it.
        save: Keep the runs here as a baseline.
        compare: A baseline to compare with.
        max_regression: The growth in time or memory that passes: 0.1 for 10%.
        on_progress: As for `link`.
    """
    words = [os.fspath(word) for word in options]
    output, save, compare = (None if path is None else os.fspath(path) for path in (output, save, compare))
    _check_arguments(runs, warmup, max_regression, against is not None or compare is not None)
    if output is None and "--stamp" in words:
        raise UsageError("--stamp needs -o, or the image would name a temporary PDB")
    if command is not None and (output is not None or words):
        raise UsageError(f"{words[0].partition('=')[0] if words else '-o'} is for the link that --command replaces")
    baseline = None if compare is None else read_baseline(compare)
    preparing = [prepare] if isinstance(prepare, str) else list(prepare)
    before_link, before_other = _preparations(preparing, against is not None)
    other = [] if against is None else [Command(_words_of(against, "--against"), before=before_other)]
    # Wildcards are left to each link, as they are to the other command: matching them is part of its time.
    arguments = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    named = expand_response_files(os.fspath(argument) for argument in arguments)
    given = given_inputs(named, command)
    check_reports([] if save is None else [save], given, output, words, [command, against, *preparing])
    # The link itself never sees the response files or the baseline, so it cannot guard them.
    for path in filter(None, [output, *_values_of(words)]):
        refuse_overwriting([path], [*given.response_files, *filter(None, [compare])])

    with tempfile.TemporaryDirectory(prefix="typemerge-") as scratch:
        if command is None:
            shown = join_command(["typemerge", "link", *words])
            link = Command([*_link_words(named, output, scratch), *words], shown=shown, before=before_link)
        else:
            link = Command(_words_of(command, "--command"), before=before_link)
        recording = Recording(describe_machine(), "", words, link.series, other[0].series if other else None, preparing)
        for batch in range(_MOST_BATCHES):
            _run_batch([link, *other], runs, 0 if batch else warmup, on_progress)
            so_far = BenchLinkResult(recording=recording, baseline=baseline, max_regression=max_regression)
            if so_far.verdict != "inconclusive":
                break
    if given.paths:
        recording = recording._replace(fingerprint=fingerprint(scan_inputs(given.paths, every_member=False).files))
    result = BenchLinkResult(
        recording=recording,
        baseline=baseline,
        max_regression=max_regression,
        link_output=link.output,
        _unreported=link.is_drop_in and not all(run.phases for run in link.series.runs),
    )
    # Otherwise running a failed gate again would pass it.
    replaces_baseline = save is not None and compare is not None and file_identity(save) == file_identity(compare)
    if save is not None and not (replaces_baseline and result.verdict not in (None, "pass")):
        write_file(save, json_text(recording.as_json()).encode())
    return result


def given_inputs(inputs: Sequence[str], command: object) -> InputPaths:
    """A command of the user's needs none."""
    return expand_inputs(inputs) if inputs or command is None else InputPaths([], [])


def check_reports(
    reports: Sequence[str],
    given: InputPaths,
    output: str | None,
    options: Sequence[str],
    commands: Iterable[str | Sequence[StrPath] | None],
) -> None:
    """Raise, before any time is spent, if a report would replace a file of the link or has no folder to go to."""
    if not reports:
        return
    for report in reports:
        if not os.path.isdir(os.path.dirname(report) or "."):
            raise UsageError(f"{report}: there is no such folder to write to")
    scan = scan_inputs(given.paths, every_member=False)
    values = _values_of(options)
    finder = ServerFinder(output, list(filter(os.path.isdir, values)))
    servers = resolve_dependencies(scan.objects, scan.pdbs, scan.objects, finder, lambda _: None).servers
    read = [*given.response_files, *scan.files, *(server.name for server in servers), *values]
    for command in filter(None, commands):
        with suppress(UsageError):  # The error comes, with the option's name, when the command is set up.
            read += (re.sub(r"^(@|[-/]\w+:)", "", word) for word in _values_of(_words_of(command, "")))
    refuse_overwriting(reports, read)
    for path in filter(None, [output, *values]):
        refuse_overwriting([*reports, path], ())


def _values_of(options: Sequence[str]) -> list[str]:
    """Whatever in these words could be a path: all of one, or what follows any "=" in it."""
    parts = [word.split("=") for word in options]
    return ["=".join(split[at:]) for split in parts for at in range(len(split))]


def _check_arguments(runs: int, warmup: int, limit: float | None, has_reference: bool) -> None:
    if not (1 <= runs <= _MOST_ASKED and 0 <= warmup <= _MOST_ASKED):
        raise UsageError(f"--runs must be from 1 to {_MOST_ASKED:,}, and --warmup from 0")
    if limit is None:
        return
    if not 0 <= limit < math.inf:
        raise UsageError("--max-regression must be a percentage from 0% up")
    if not has_reference:
        raise UsageError("--max-regression needs --compare or --against, to have something to compare with")
    if runs < LEAST_RUNS:
        raise UsageError(f"--max-regression needs at least {LEAST_RUNS} runs")


def _words_of(command: str | Sequence[StrPath], option: str) -> list[str]:
    try:
        words = split_command(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    except ValueError as error:
        raise UsageError(f"{option}: {str(error).lower()}") from None
    if not words:
        raise UsageError(f"{option}: the command is empty")
    return words


def _preparations(lines: Sequence[str], has_other: bool) -> tuple[Callable[[], None] | None, Callable[[], None] | None]:
    """What to do before a run of the link, and before one of the other command."""
    if len(lines) > 1 + has_other:
        raise UsageError("give --prepare once, or twice if the second is for --against")
    commands = [Command(_words_of(line, "--prepare")) for line in lines]
    for command in commands:
        command.name = f"--prepare: {command.name}"
    return (commands[0].run, commands[-1].run) if commands else (None, None)


def _link_words(inputs: Sequence[str], output: str | None, scratch: str) -> list[str]:
    listing = os.path.join(scratch, "inputs.rsp")
    write_file(listing, encode("".join(f"{quote_argument(_plain(path))}\n" for path in inputs)))
    pdb = os.path.join(scratch, "out.pdb") if output is None else output
    return [*TYPEMERGE, "link", f"@{listing}", f"--output={pdb}"]


def _plain(path: str) -> str:
    """A spelling that is not taken for an option or a response file."""
    return os.path.join(os.curdir, path) if path.startswith(("-", "@")) else path


def _run_batch(
    commands: Sequence[Command], runs: int, warmup: int, on_progress: Callable[[str, int, int], None] | None
) -> None:
    try:
        alternate(commands, runs, warmup, on_progress)
    except CommandFailed as failure:
        if failure.command is not commands[0] or not failure.last_words.startswith(_ERROR_PREFIX):
            raise
        kind = UsageError if failure.status == 2 else TypemergeError
        raise kind(failure.last_words.removeprefix(_ERROR_PREFIX)) from None
