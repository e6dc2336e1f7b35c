"""The deploy flow as operators see it: a form."""

from prefect.runtime import flow_run
from pydantic import Field

from blocks.saved import snapshot_of
from corral.basics.documents import validate
from corral.basics.values import Value
from corral.spec.settings.replies import GenerationParams
from corral.spec.submission import Quantization, Submission, from_form
from flows import actions
from flows.hooks import deploying_flow
from flows.pipeline import run_pipeline
from tasks.runtime.run import open_flow


class PromptFormat(Value):
    """Leave every template empty to use the model's own chat template."""

    memory_template: str = Field("", description="May use {bot_name} and {memory}.")
    prompt_template: str = Field("", description="May use {prompt}.")
    bot_template: str = Field("", description="May use {bot_name} and {message}.")
    user_template: str = Field("", description="May use {user_name} and {message}.")
    response_template: str = Field("", description="May use {bot_name}.")
    truncate_by_message: bool = Field(False, description="Drop old messages whole.")


_DEFAULT_PARAMS, _CHAT_TEMPLATE = GenerationParams(), PromptFormat()


@deploying_flow(name="deploy", flow_run_name="deploy {model_repo}")
def deploy(
    model_repo: str,
    cluster: str = "local",
    model_revision: str = "main",
    developer_uid: str = "anonymous",
    model_name: str = "",
    quantization: Quantization = "none",
    gpus: int = 0,
    amd_model_repo: str = "",
    reward_model: str = "default",
    generation_params: GenerationParams = _DEFAULT_PARAMS,
    formatter: PromptFormat = _CHAT_TEMPLATE,
    dedicated: bool = False,
    base_model_repo: str = "",
    merge: bool = False,
) -> str:
    """Take a model from Hugging Face to a verified, load-tested and safety-scored endpoint.

    Args:
        model_repo: A model or a LoRA adapter: owner/name or a URL on Hugging Face, an s3:// URL,
            or a folder that the workers have. All else is optional.
        cluster: The name of a Corral Cluster block.
        model_revision: A branch, tag or commit. Left at main, it gives way to one in the URL.
        developer_uid: Whose submission this is.
        model_name: The name to show. Empty means the submission's id.
        quantization: Quantize the weights while they are staged.
        gpus: GPUs for each replica. 0 means the fewest that fit.
        amd_model_repo: The repository to serve instead on an AMD cluster.
        reward_model: What picks the best of best_of replies.
        generation_params: How replies are sampled.
        formatter: How a conversation becomes a prompt.
        dedicated: Give it a server of its own, even if one has the same weights.
        base_model_repo: What an adapter is added to. Empty means the one that it names.
        merge: Merge an adapter into a copy of its base, even if it could join the base's server.
    """
    fields = {name: value for name, value in locals().items() if name != "cluster"}
    fields |= {name: fields[name] or None for name in ("gpus", "amd_model_repo", "base_model_repo")}
    has_templates = any(formatter.model_dump(exclude={"truncate_by_message"}).values())
    fields["formatter"] = formatter.model_dump() if has_templates else None
    submission = validate(Submission, from_form(fields), "The submission")
    with open_flow() as registry:
        saved, key = snapshot_of(cluster), f"run {flow_run.id}"
        owner = actions.submit(registry, submission, saved, developer_uid, key=key)
    return run_pipeline(owner.submission_id, owner.attempt)
