"""Arguments and options that several commands share."""

import click

from typemerge._cli.reports import spare_build_outputs

# UNPROCESSED keeps each argument's note of the response file that it came from.
inputs = click.argument("inputs", nargs=-1, required=True, type=click.UNPROCESSED, metavar="INPUT...")
depfile = click.option(
    "--depfile", metavar="FILE", callback=spare_build_outputs, help="List every file that was read, for Make or Ninja."
)
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Threads to use. [default: one per core]"
)
search_paths = click.option(
    "--search-path", "search_paths", multiple=True, metavar="DIR", help="Also look for type servers here."
)
strict = click.option("--strict", is_flag=True, help="Make any warning an error.")
timing = click.option("--time", "timing", is_flag=True, help="Print the time that each phase took.")
time_trace = click.option(
    "--time-trace",
    metavar="FILE",
    callback=spare_build_outputs,
    help="Write every phase and step as Chrome trace JSON.",
)
verbose = click.option("-v", "--verbose", is_flag=True, help="Say what was done with each input.")
