"""The command line. Heavy imports wait inside the commands, which keeps `--help` quick."""

import typer

from credence.cli import ask, evaluate, fit, inspect, score, serve, vllm_config

app = typer.Typer(
    help="An OpenAI-compatible server that says how likely each answer is to be right.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

app.command()(serve.serve)
app.command()(ask.ask)
app.command()(inspect.inspect)
app.command()(score.score)
app.command()(fit.fit)
app.command("eval")(evaluate.evaluate)
app.command()(vllm_config.vllm_config)
