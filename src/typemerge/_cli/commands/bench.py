"""`typemerge bench hash` and `typemerge bench link`."""

import copy
import sys
from typing import Any

import click

from typemerge._base.outputs import refuse_overwriting, write_file
from typemerge._base.text import printable
from typemerge._cli import bench_report, options
from typemerge._cli.commands.link import command as link_command
from typemerge._cli.console import Console
from typemerge._cli.plots import check_plot
from typemerge._cli.process import report
from typemerge._cli.reports import json_option, spare_build_outputs, wrote_json
from typemerge._tools.bench.hashers import USUAL_BITS, bench_hash
from typemerge._tools.bench.links import bench_link, check_reports, given_inputs

_STATUSES = {None: 0, "pass": 0, "regression": 1, "inconclusive": 3}

_plot = click.option("--plot", metavar="FILE", help="Draw the figures in a .png, .svg or .pdf file.")


@click.group("bench")
def command() -> None:
    """Compare hashers, or time links and catch regressions."""


def _widths(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[int]:
    return [click.INT(width, parameter, context) for value in values for width in value.split(",")] or [*USUAL_BITS]


@command.command("hash")
@options.inputs
@click.option("--hash", "hashers", multiple=True, metavar="NAME", help="Compare only these. [default: all]")
@click.option(
    "--bits",
    multiple=True,
    callback=_widths,
    metavar="N,...",
    help=f"Count collisions at these widths as well as at 64. [default: {','.join(map(str, USUAL_BITS))}]",
)
@click.option("--runs", default=3, metavar="N", help="Take the median of this many runs. [default: 3]")
@options.search_paths
@options.jobs
@json_option
@_plot
def hash_command(json_path: str | None, plot: str | None, **arguments: Any) -> None:
    """Compare the speed and the collisions of every hasher on these inputs.

    \b
    Examples:
      typemerge bench hash @objs.rsp
      typemerge bench hash "build/*.obj" --hash xxh64 --hash sha1 --bits 40,32 --plot hashers.png
    """
    reports = _reports(plot, json_path)
    with Console() as console:
        result = bench_hash(**arguments, on_warning=console.warn, on_progress=console.progress)
    refuse_overwriting(reports, result.files_read)
    if not wrote_json(json_path or None, result):
        bench_report.print_blocks(bench_report.hash_blocks(result))
    if plot:
        bench_report.plot_hashers(plot, result)


class _WithLinkOptions(click.Command):
    """Also takes every option of `link` that it lacks, and hands them on as the words `options`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        own = {name for parameter in self.params for name in parameter.opts}
        self._passed_on = [
            copy.copy(option)
            for option in link_command.params
            if isinstance(option, click.Option) and own.isdisjoint(option.opts)
        ]
        for option in self._passed_on:
            option.expose_value = False
        self.params += self._passed_on

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The values as they were typed: what an option's type has made of one may not turn back into text.
        typed = self.make_parser(ctx).parse_args(list(args))[0]
        rest = super().parse_args(ctx, args)
        words: list[str] = []
        for option in self._passed_on:
            if option.name in typed:
                name, values = max(option.opts, key=len), typed[option.name]
                words += (name if option.is_flag else f"{name}={v}" for v in (values if option.multiple else [values]))
        ctx.params["options"] = words
        return rest


def _percentage(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    # A bare 0.1 could be meant as 10% or as 0.1%.
    if value is not None and not value.endswith("%"):
        raise click.BadParameter("give a percentage, such as 10% (10%% in a batch file)")
    return None if value is None else click.FLOAT(value.rstrip("%"), parameter, context) / 100


@command.command("link", cls=_WithLinkOptions)
@click.argument("inputs", nargs=-1, type=click.UNPROCESSED, metavar="[INPUT]...")
@click.option("--command", metavar="COMMAND", help="Time this command, in place of `typemerge link INPUT...`.")
@click.option(
    "--prepare",
    multiple=True,
    metavar="COMMAND",
    help="Run this before each run, untimed. A second one takes its place for --against.",
)
@click.option("--runs", default=10, metavar="N", help="Runs to measure. [default: 10]")
@click.option("--warmup", default=1, metavar="N", help="Runs before those, which do not count. [default: 1]")
@click.option("--against", metavar="COMMAND", help="Run this command in alternation, and report the ratio.")
@click.option("--save", metavar="FILE", callback=spare_build_outputs, help="Keep these runs as a baseline.")
@click.option("--compare", metavar="FILE", help="Compare with a baseline.")
@click.option(
    "--max-regression",
    callback=_percentage,
    metavar="N%",
    help="Exit 1 if wall time or peak memory grew by more, and 3 if the runs are too noisy to tell.",
)
@json_option
@click.option(
    "--markdown",
    metavar="FILE",
    callback=spare_build_outputs,
    help="Write the report as Markdown; - prints it.",
)
@_plot
@click.option("-o", "--output", metavar="FILE", help="The PDB to write. [default: a temporary file]")
def link_bench_command(json_path: str | None, markdown: str | None, plot: str | None, **arguments: Any) -> int:
    """Time whole links, each in a fresh process: wall, CPU, peak memory and phases.

    The options after -o are those of `typemerge link`, and are passed to it.

    \b
    Examples:
      typemerge bench link @objs.rsp --save base.json
      typemerge bench link @objs.rsp --compare base.json --max-regression 10%
      typemerge bench link @objs.rsp --against "old/typemerge link @objs.rsp -o old.pdb"
      typemerge bench link --command "typemerge-link @link.rsp" --against "lld-link @link.rsp"
    """
    if json_path == markdown == "-":
        raise click.UsageError("only one of --json and --markdown can be printed")
    reports = _reports(plot, json_path, markdown)
    given = given_inputs(arguments["inputs"], arguments["command"])
    commands = [arguments["command"], arguments["against"], *arguments["prepare"]]
    check_reports(reports, given, arguments["output"], arguments["options"], commands)
    refuse_overwriting([*reports, *filter(None, [arguments["save"]])], ())
    refuse_overwriting(reports, filter(None, [arguments["compare"]]))
    with Console() as console:
        result = bench_link(**arguments, on_progress=console.progress)
    for line in result.link_output.splitlines():
        print(printable(line), file=sys.stderr)
    for warning in result.warnings:
        report("warning", warning)
    blocks = bench_report.link_blocks(result)
    if "-" not in (json_path, markdown):
        bench_report.print_blocks(blocks)
    wrote_json(json_path or None, result)
    text = bench_report.as_markdown([*blocks, *(f"Warning: {warning}" for warning in result.warnings)])
    if markdown == "-":
        sys.stdout.write(text)
    elif markdown:
        write_file(markdown, text.encode())
    if plot:
        bench_report.plot_runs(plot, result)
    return _STATUSES[result.verdict]


def _reports(plot: str | None, *texts: str | None) -> list[str]:
    """The files that will be written."""
    if plot:
        check_plot(plot)
    paths = [path for path in (plot, *texts) if path and path != "-"]
    refuse_overwriting(paths, ())
    return paths
