"""Choosing the parsers with which vLLM reads a model's tool calls and thoughts."""

from collections.abc import Callable

# A template writes earlier tool calls as its model was trained to. The first row whose marks it
# all has gives the parser, so a row comes before any that has only some of its marks.
_TOOL_PARSERS = (
    (("<|channel|>", "commentary"), "openai"),
    (("<|tool_call>", "call:"), "gemma4"),
    (("<start_function_call>",), "functiongemma"),
    (("<|tool_calls_section_begin|>",), "kimi_k2"),
    (("<minimax:tool_call>",), "minimax_m2"),
    (("<seed:tool_call>",), "seed_oss"),
    (("DSML", "function_calls"), "deepseek_v32"),
    (("DSML",), "deepseek_v4"),
    (("tool▁calls▁begin", "```json"), "deepseek_v3"),
    (("tool▁calls▁begin",), "deepseek_v31"),
    (("<arg_key>", "{function-name}<arg_key>"), "glm47"),
    (("<arg_key>",), "glm45"),
    (("<tool_call>", "<function="), "qwen3_xml"),
    (("<tool_call>",), "hermes"),
    (("[TOOL_CALLS]",), "mistral"),
    (("<|python_start|>",), "llama4_pythonic"),
    (("<|start_header_id|>", "ipython"), "llama3_json"),
    (("<|tool_call|>", "<|start_of_role|>"), "granite"),
    (("<|tool_call_start|>",), "lfm2"),
    (("<|tools_prefix|>",), "apertus"),
    (("<function_calls>", "<functions>"), "olmo3"),
)
# Families whose parser of thoughts goes with that of their tools.
_REASONING_PARSERS = {
    "openai": "openai_gptoss",
    "gemma4": "gemma4",
    "minimax_m2": "minimax_m2",
    "seed_oss": "seed_oss",
    "glm45": "glm45",
    "glm47": "glm45",
    "deepseek_v31": "deepseek_v3",
    "deepseek_v32": "deepseek_v3",
    "deepseek_v4": "deepseek_v4",
}


def choose_tool_parser(template: str, *, has_response_template: bool) -> str:
    """Empty if the template has no tools, or writes them in a way that is not known here."""
    if "tools" not in template:
        return ""
    known = (parser for marks, parser in _TOOL_PARSERS if all(mark in template for mark in marks))
    # `hf` follows the tokenizer's own description, but refuses required and named tools.
    return next(known, "hf" if has_response_template else "")


def choose_reasoning_parser(
    template: str, tool_parser: str, opened_thought: str, has_token: Callable[[str], bool]
) -> str:
    """The parser of thoughts. Empty unless the model is sure to think as that expects.

    Most parsers take all for thought until they meet its end, so a wrong one swallows the answer.
    `opened_thought` is the tag with which the template's cue ends, if any.
    """
    if parser := _REASONING_PARSERS.get(tool_parser):
        return parser
    if tool_parser == "hf":
        return "hf"
    if "[THINK]" in template and has_token("[THINK]"):
        return "mistral"
    if tool_parser == "kimi_k2" and "<think>" in template:
        parser = "kimi_k2"
    elif "enable_thinking" in template and "<think>" in template:
        parser = "qwen3"
    elif opened_thought == "<think>":
        parser = "deepseek_r1"
    return parser if parser and has_token("</think>") else ""
