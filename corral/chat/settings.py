"""The part of a submission, and of policy, that shapes a reply."""

from pydantic import Field

from corral.values import Value


class GenerationParams(Value):
    temperature: float = Field(1.0, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)
    min_p: float = Field(0.0, ge=0, le=1)
    top_k: int = Field(40, gt=0)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    stopping_words: tuple[str, ...] = ("\n",)
    max_input_tokens: int = Field(1024, ge=256, le=4096)
    best_of: int = Field(1, ge=1, le=64)
    max_output_tokens: int = Field(64, ge=1)


class Formatter(Value):
    memory_template: str
    prompt_template: str
    bot_template: str
    user_template: str
    response_template: str
    truncate_by_message: bool = False


class RewardPolicy(Value):
    default: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
