"""The command that finds the collector setting, or the allocator, that suits a program."""

import click
from click.core import ParameterSource

from leakhunt.cli.options import DURATION, command_to_run, json_option


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--max-pause", type=DURATION, help="The longest pause to allow, like 5ms. Without it: least memory.")
@click.option("--for", "seconds", type=DURATION, help="Stop each run after this long.")
@click.option(
    "--limit",
    type=click.IntRange(1000, 100_000_000),
    default=2_000_000,
    show_default=True,
    metavar="EVENTS",
    help="The most births and deaths of objects to record, at 16 bytes each.",
)
@click.option("--allocators", is_flag=True, help="Compare settings of malloc, and jemalloc, instead.")
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    metavar="RUNS",
    help="With --allocators: the runs of each setting.",
)
@json_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def tune(
    max_pause: float | None,
    seconds: float | None,
    limit: int,
    allocators: bool,
    repeats: int,
    as_json: bool,
    command: tuple[str, ...],
) -> None:
    """Find the collector setting, or the allocator, that suits a program.

    Runs COMMAND twice: once to record it, and once with the setting that the model recommends.
    With --allocators, runs it --repeats times under each setting of malloc.
    """
    for name in ("max_pause", "limit") if allocators else ("repeats",):
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            mode = "with" if allocators else "without"
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply {mode} --allocators.")

    from leakhunt.capture.recorders.collector_run import Launch

    launch = Launch(command_to_run(command), seconds, output_to_stderr=as_json)
    if allocators:
        from leakhunt.tune.malloc.command import tune_allocator

        tune_allocator(launch, repeats, as_json)
    else:
        from leakhunt.tune.collector.command import tune_collector

        tune_collector(launch, max_pause, limit, as_json)
