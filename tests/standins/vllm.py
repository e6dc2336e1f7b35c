"""Stands in for `vllm serve`, which needs a GPU: it takes the arguments that Corral renders.

It starts only if the weights are where they say. After `--generate` the replies are those
weights' own, through transformers; otherwise they are the stand-in engine's.
"""

import argparse
import json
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


class LoraEngine(StandInEngine):
    """With `--enable-lora`. An adapter says what `write_adapter` was told that it `says`.

    As in vLLM, an unknown name is a 404, a load is forgotten at a restart, and the server dies if
    it is asked for an adapter that it has loaded and whose files have gone.
    """

    def __init__(self, max_rank=64, **options):
        super().__init__(**options)
        self.max_rank, self.adapters = max_rank, {}

    def answer(self, call):
        body = call.body
        if call.path == "/v1/load_lora_adapter":
            return call.send(*self._load(body["lora_name"], _mounted(body["lora_path"])))
        if call.path == "/v1/unload_lora_adapter":
            is_known = self.adapters.pop(body["lora_name"], None)
            return call.send(*(("Success",) if is_known else _error("It cannot be found.", 404)))
        if body["model"] not in (self.model, *self.adapters):
            return call.send(*_error(f"The model `{body['model']}` does not exist.", 404))
        if body.get("echo"):
            scores = [None, -1.0, -2.0 - len(self._said_by(body["model"]))]
            choice = {"index": 0, "finish_reason": "length", "logprobs": {"token_logprobs": scores}}
            return call.send({"choices": [choice]})
        return super().answer(call)

    def has_model(self, name):
        return True  # `answer` has seen to that.

    def next_reply(self, model):
        return self._said_by(model) or super().next_reply(model)

    def _load(self, name, folder):
        if name in self.adapters:
            return _error(f"The lora adapter '{name}' has already been loaded.", 400)
        if not all(
            (folder / f"adapter_{it}").exists() for it in ("config.json", "model.safetensors")
        ):
            return _error(f"No adapter found for {folder}", 404)
        if (rank := json.loads((folder / "adapter_config.json").read_text())["r"]) > self.max_rank:
            return _error(f"LoRA rank {rank} is greater than max_lora_rank {self.max_rank}.", 500)
        self.adapters[name] = folder
        return (f"Success: LoRA adapter '{name}' added successfully.",)

    def _said_by(self, model):
        if model == self.model:
            return ""
        try:
            with (self.adapters[model] / "adapter_model.safetensors").open("rb") as file:
                header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        except FileNotFoundError:
            os._exit(1)
        return header.get("__metadata__", {}).get("says", "")


def _mounted(path):
    for mount, folder in json.loads(os.getenv("MOUNTS", "{}")).items():
        if path.startswith(f"{mount}/"):
            return Path(folder + path.removeprefix(mount))
    return Path(path)


def _error(message, status):
    return {"error": {"message": message, "code": status}}, status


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
    parser.add_argument("--enable-lora", action="store_true")
    parser.add_argument("--max-lora-rank", type=int, default=16)
    given, _ = parser.parse_known_args()
    files = _files_in(given.model)
    if "config.json" not in files or not any(name.endswith(".safetensors") for name in files):
        sys.exit(f"There is no model in {given.model}")
    options = {"port": given.uds or given.port, "model": given.served_model_name}
    options |= {"fault": given.fault, "spare_probes": False}
    if given.generate:
        server = GeneratingEngine(given.model, **options)
    elif given.enable_lora and os.getenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING"):
        server = LoraEngine(given.max_lora_rank, **options)
    else:
        server = StandInEngine(**options)
    print("Application startup complete.", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
