"""Every command and option, with its choices, range, default and environment variable."""

import click
import pytest

COMMON_OPTIONS = ["-q --quiet", "-h --help"]
INPUT_OPTIONS = [
    "ARGUMENT nargs=-1 required=False",
    (
        "--input-format mbox|mail|json|jsonl|fasttext|csv|tsv|xlsx"
        "|parquet|pdf|docx|odt|lines|whole|counts"
    ),
    "--text-column VALUE multiple",
    "--label-column VALUE multiple",
    "--feature-column VALUE multiple",
    "--id-column VALUE",
    "--sheet VALUE",
    "--delimiter VALUE",
    "--no-input-header",
    "--quotes --no-quotes",
    "--quote-char VALUE",
    "--escape-char VALUE",
    "--encoding VALUE default=utf-8",
    "--encoding-errors strict|replace|ignore|backslashreplace default=strict",
    "--skip-bad",
]
OPTIONS = {
    "train": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "-o --output VALUE",
        "--unlabelled VALUE multiple",
        "--min-accuracy VALUE",
        "--min-f1 VALUE",
        "--classes VALUE",
        "--encoder VALUE",
        "--allow-class-changes",
        "--tune",
        "--alpha VALUE default=auto",
        "--prior VALUE default=data",
        "--multi-label",
        "--exact-labels",
        "--ngrams VALUE",
        "--binary --no-binary",
        "--min-count VALUE default=1",
        "--max-words VALUE",
        "--stop-words VALUE",
        "--keep-markup",
        "--label VALUE",
        "--label-from folder|subfolder|file",
        "--label-separator VALUE",
        "-j --jobs VALUE min=1 max=256",
        "--scheduler VALUE",
    ],
    "predict": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "--text VALUE multiple",
        "--top VALUE min=1",
        "--annotate",
        "--brief",
        "--min-confidence VALUE",
        "--threshold VALUE multiple",
        "--only VALUE",
        "--min-accuracy VALUE",
        "--model-id",
        "--reload",
        "--keep VALUE multiple",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet",
        "--no-output-header",
        "--raw-cells",
        "-j --jobs VALUE min=1 max=256",
        "--scheduler VALUE",
    ],
    "explain": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "--text VALUE multiple",
        "--against VALUE",
        "--words VALUE min=1 default=8",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet|html",
        "--no-output-header",
        "--raw-cells",
        "-j --jobs VALUE min=1 max=256",
    ],
    "evaluate": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "--min-accuracy VALUE",
        "--min-f1 VALUE",
        "--against VALUE",
        "--threshold VALUE multiple",
        "--mistakes VALUE min=0 default=5",
        "--label VALUE",
        "--label-from folder|subfolder|file",
        "--label-separator VALUE",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet|html",
        "--no-output-header",
        "--raw-cells",
        "-j --jobs VALUE min=1 max=256",
        "--scheduler VALUE",
    ],
    "report": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "--by VALUE",
        "--period day|week|month|quarter|year",
        "--against VALUE multiple",
        "--min-accuracy VALUE",
        "--label-separator VALUE",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet|html",
        "--no-output-header",
        "--raw-cells",
        "-j --jobs VALUE min=1 max=256",
        "--scheduler VALUE",
    ],
    "inspect": [
        *COMMON_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "--words VALUE min=0 default=10",
        "--word VALUE multiple",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet|html",
        "--no-output-header",
        "--raw-cells",
    ],
    "vectorize": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE",
        "--text VALUE multiple",
        "--save-vocabulary VALUE",
        "--multi-label",
        "--ngrams VALUE",
        "--binary --no-binary",
        "--min-count VALUE default=1",
        "--max-words VALUE",
        "--stop-words VALUE",
        "--keep-markup",
        "--label VALUE",
        "--label-from folder|subfolder|file",
        "--label-separator VALUE",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet|svmlight|libsvm",
        "--no-output-header",
        "--raw-cells",
        "-j --jobs VALUE min=1 max=256",
    ],
    "update": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "--text VALUE multiple",
        "--fit-on VALUE multiple",
        "--allow-class-changes",
        "--label VALUE",
        "--label-from folder|subfolder|file",
        "--label-separator VALUE",
        "-j --jobs VALUE min=1 max=256",
        "--scheduler VALUE",
    ],
    "forget": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-m --model VALUE default=model.joblib env=MNBCLI_MODEL",
        "--text VALUE multiple",
        "--label VALUE",
        "--label-from folder|subfolder|file",
        "--label-separator VALUE",
        "-j --jobs VALUE min=1 max=256",
    ],
    "merge": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "-o --output VALUE required",
        "--fit-on VALUE multiple",
        "--label VALUE",
        "--label-from folder|subfolder|file",
        "--label-separator VALUE",
        "-j --jobs VALUE min=1 max=256",
    ],
    "audit": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "--all",
        "--annotate",
        "--exact-labels",
        "--multi-label",
        "--label VALUE",
        "--label-from folder|subfolder|file",
        "--label-separator VALUE",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet|html",
        "--no-output-header",
        "--raw-cells",
        "-j --jobs VALUE min=1 max=256",
    ],
    "label": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "--next VALUE min=1",
        "--classes VALUE",
        "--encoder VALUE",
        "--exact-labels",
        "--multi-label",
        "--label-separator VALUE",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet",
        "--no-output-header",
        "--raw-cells",
    ],
    "themes": [
        *COMMON_OPTIONS,
        *INPUT_OPTIONS,
        "--count VALUE min=1 max=1000",
        "--encoder VALUE",
        "--annotate",
        "-o --output VALUE",
        "--format table|jsonl|csv|tsv|xlsx|parquet|html",
        "--no-output-header",
        "--raw-cells",
    ],
}


@pytest.fixture
def get_help_context(cli, monkeypatch):
    """Return a function that runs `mnbcli [COMMAND] --help` and returns its click context."""
    contexts = []

    def record_context(context):
        contexts.append(context)
        return ""

    monkeypatch.setattr(click.Context, "get_help", record_context)

    def get_context(*command):
        cli(*command, "--help")
        return contexts.pop()

    return get_context


def describe_parameter(parameter):
    """Return the public properties of a click parameter in the notation of `OPTIONS`."""
    info = parameter.to_info_dict()
    if isinstance(parameter, click.Argument):
        return f"ARGUMENT nargs={info['nargs']} required={info['required']}"
    parts = sorted(info["opts"], key=len) + info["secondary_opts"]
    if choices := info["type"].get("choices"):
        parts.append("|".join(choices))
    elif not info["is_flag"]:
        parts.append("VALUE")
    properties = {
        "min": info["type"].get("min"),
        "max": info["type"].get("max"),
        "default": info["default"],
        "env": info["envvar"],
    }
    parts += [
        f"{name}={value}"
        for name, value in properties.items()
        if value is not None and value is not False
    ]
    parts += [name for name in ("multiple", "required", "hidden") if info[name]]
    return " ".join(parts)


def describe_parameters(context):
    """Return the sorted descriptions of the parameters of the command in `context`."""
    return sorted(map(describe_parameter, context.command.get_params(context)))


def test_commands_and_global_options(get_help_context):
    context = get_help_context()
    assert context.command.list_commands(context) == list(OPTIONS)
    assert describe_parameters(context) == ["--version", "-h --help"]


@pytest.mark.parametrize("command", OPTIONS)
def test_command_options(get_help_context, command):
    assert describe_parameters(get_help_context(command)) == sorted(OPTIONS[command])


def test_model_path_is_read_from_environment(cli, model_paths, monkeypatch):
    monkeypatch.setenv("MNBCLI_MODEL", str(model_paths["plain"]))
    assert cli("inspect").get_column("class") == ["education", "news", "sports"]
