"""Stands in for `vllm serve`, which needs a GPU: it takes the arguments that Corral renders.

It starts only if the weights are where they say. After `--generate` the replies are those
weights' own, through transformers; otherwise they are the stand-in engine's.
"""

import argparse
import os
import sys
from pathlib import Path

from tests.standins.engine import FAULTS, StandInEngine


class GeneratingEngine(StandInEngine):
    def __init__(self, folder, **options):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._weights = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
        super().__init__(slots=1, senseless=True, **options)  # Only the weights may answer.

    def answer(self, call):
        body = call.body
        if "messages" in body:
            prompt = self._tokenizer.apply_chat_template(
                body["messages"], add_generation_prompt=True, return_tensors="pt"
            )
        else:
            specials = body.get("add_special_tokens", True)
            prompt = self._tokenizer(
                body["prompt"], add_special_tokens=specials, return_tensors="pt"
            )
        sampling = {name: body[name] for name in ("temperature", "top_p", "top_k") if name in body}
        output = self._weights.generate(
            **prompt,
            max_new_tokens=body.get("max_tokens", 1024),
            num_return_sequences=body.get("n", 1),
            **({"do_sample": True, **sampling} if body.get("temperature", 1) else {}),
        )
        replies = output[:, prompt["input_ids"].shape[1] :]
        self.replies = iter(self._tokenizer.batch_decode(replies, skip_special_tokens=True))
        super().answer(call)


def _files_in(model):
    if not model.startswith("s3://"):
        return [path.name for path in Path(model).iterdir()]
    import boto3

    bucket, _, prefix = model.removeprefix("s3://").partition("/")
    s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    objects = s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
    return [entry["Key"].removeprefix(prefix) for entry in objects]


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--version", action="version", version=os.getenv("VLLM_VERSION", "0.35.0"))
    parser.add_argument("--generate", action="store_true")
    parser.add_argument("--fault", choices=FAULTS)
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("model")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--uds")
    parser.add_argument("--served-model-name", required=True)
    given, _ = parser.parse_known_args()
    files = _files_in(given.model)
    if "config.json" not in files or not any(name.endswith(".safetensors") for name in files):
        sys.exit(f"There is no model in {given.model}")
    options = {"port": given.uds or given.port, "model": given.served_model_name}
    options |= {"fault": given.fault, "spare_probes": False}
    server = (
        GeneratingEngine(given.model, **options) if given.generate else StandInEngine(**options)
    )
    print("Application startup complete.", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
