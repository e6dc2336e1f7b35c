"""Runs inside vLLM's environment: answers each line of JSON with what vLLM makes of it."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout


def parse_arguments(arguments):
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    command, parser = ServeSubcommand(), FlexibleArgumentParser()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    parsed = parser.parse_args(arguments)
    command.validate(parsed)
    return vars(parsed)


def parse_request(body):
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest

    request = CompletionRequest(**body)
    # As if the model's own generation_config.json asked for something else.
    defaults = {"temperature": 0.123, "top_k": 3, "repetition_penalty": 1.5, "min_p": 0.3}
    sampling = request.to_sampling_params(request.max_tokens, defaults)
    return {name: getattr(sampling, name) for name in sampling.__struct_fields__} | {
        "ignored": sorted(request.model_extra),
        "add_special_tokens": request.add_special_tokens,
    }


def describe(_):
    import vllm.envs

    return {"version": vllm.__version__, "variables": list(vllm.envs.environment_variables)}


for line in sys.stdin:
    question, subject = json.loads(line)
    said = io.StringIO()
    try:
        with redirect_stdout(said), redirect_stderr(said):
            answer = globals()[question](subject)
    except (Exception, SystemExit) as error:
        answer = {"error": f"{said.getvalue()[-500:]} {error!r}"}
    print("answer", json.dumps(answer, default=str), flush=True)
