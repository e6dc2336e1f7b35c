"""The plain way to a reply: a request goes to the engine's own route, and its answer comes back."""

import re
from functools import cached_property, partial

import orjson

from corral.basics.errors import BadRequestError, UnsupportedError
from corral.basics.json_bytes import Json
from corral.chat.chat_template import THINKING_SWITCHES, thinking_switches
from corral.chat.model import ServedModel
from corral.chat.reading import AnswerReader
from corral.chat.replies import ReplySummary
from corral.chat.requests import TOOL_FIELDS
from corral.chat.thoughts import ThoughtSplitter
from corral.engines.engine import CHAT_PATH, EngineClient, OnDocuments

# Engines take these for options of their own, or give them to the template themselves.
_NO_VARIABLES = re.compile(
    r"chat_template.*|tokenize.*|return_.*|padding.*|truncation.*|max_length|conversations?"
    r"|messages|tools|documents|add_generation_prompt|continue_final_message|.*_token|.*_kwargs"
    r"|load_audio.*|num_frames|fps|self|text|images?|videos?|audio"
)
_SHAPES_ITS_OWN_START = ("continue_final_message", "response_format", "structured_outputs")


class Relay:
    def __init__(self, model: ServedModel, engine: EngineClient, timeout_seconds: float) -> None:
        self._model = model
        self._engine = engine
        self._timeout_seconds = timeout_seconds
        self._splits_thoughts = not (engine.takes_parsers and model.setup.reasoning_parser)

    async def send(self, path: str, asked: Json, on_documents: OnDocuments) -> ReplySummary:
        """Raises BadRequestError, having sent nothing, for what would not be honoured."""
        if path == CHAT_PATH:
            asked = self._for_template(asked)
        if name := self._engine.ignores(asked):
            problem = f"this model's engine, {self._engine.name}, would not honour this"
            remedy = "Leave it out, or deploy the model on vLLM, which does."
            raise UnsupportedError.in_field(name, problem, remedy)
        fields = self._model.with_defaults(asked)
        if "logit_bias" in fields:
            fields["logit_bias"] = {str(key): bias for key, bias in fields["logit_bias"].items()}
        shows_thoughts = fields.pop("include_reasoning", True)  # Told so, vLLM would go silent.
        splitter = partial(self._splitter, path, fields)
        reader = AnswerReader(on_documents, splitter, shows_thoughts, fields.get("stream", False))
        if path == CHAT_PATH and self._model.has_own_chat:
            fields = await self._with_own_prompt(fields)
        await self._engine.relay(path, fields, self._model, self._timeout_seconds, reader.read)
        return reader.summary

    @property
    def may_call_tools(self) -> bool:
        """Whether its template shows it any. Only a probe tells if the engine reads its calls."""
        return "tools" in self._template_words

    @cached_property
    def _template_words(self) -> set[str]:
        vocabulary = self._model.vocabulary
        return set(re.findall(r"\w+", f"{vocabulary.chat_template} {vocabulary.tool_template}"))

    def _for_template(self, asked: Json) -> Json:
        fields, messages = dict(asked), asked["messages"]
        if fields.get("tool_choice") == "none" and not (
            self.may_call_tools and self._engine.takes_parsers
        ):
            # Elsewhere, a model can be kept from calling tools only by not being shown them.
            for name in TOOL_FIELDS:
                fields.pop(name, None)
        self._require_capabilities(fields)
        if scene := fields.pop("prompt", ""):
            messages = _with_scene(messages, scene)
        fields["messages"] = self._model.vocabulary.template.arrangement.apply(messages)
        if variables := self._variables(fields):
            fields["chat_template_kwargs"] = variables
        for name in ("messages", "tools", "chat_template_kwargs"):
            if name in fields:
                fields[name] = self._as_plain_text(fields[name])
        return fields

    async def _with_own_prompt(self, fields: Json) -> Json:
        """Corral runs an adapter's template, since a slow one would stall a server that others
        share. The server's template only copies the result, and its parsers work as ever."""
        prompt, tokens = await self._model.write_prompt(fields)
        self._model.room_after(tokens, None)
        variables = fields.get("chat_template_kwargs", {}) | {"written_prompt": prompt}
        copying = {"chat_template": "{{ written_prompt }}", "chat_template_kwargs": variables}
        return fields | copying | {"continue_final_message": False}

    def _as_plain_text(self, value: object) -> object:
        """No special token can stand outside a string, so all strings are searched at once."""
        text = orjson.dumps(value).decode()
        plain = self._model.vocabulary.as_plain_text(text)
        return value if plain is text else orjson.loads(plain)

    def _require_capabilities(self, fields: Json) -> None:
        proven = self._model.capabilities
        is_forced = fields.get("tool_choice", "auto") != "auto"
        calls_tools = self.may_call_tools and (is_forced or not proven or proven.tools)
        if "tools" in fields and not calls_tools:
            problem = "this model's template has no place for them"
            if self.may_call_tools:
                problem = "this model called none when it was probed"
            raise UnsupportedError.in_field(
                "tools",
                problem,
                "Turn tools off in the client, or use a model that has `tools` in /v1/models. vLLM "
                "reads the calls of more models than transformers serve does.",
            )
        takes_images = self._model.setup.towers == "vision" and (not proven or proven.images)
        for number, message in enumerate(fields["messages"]):
            if type(message["content"]) is list and not takes_images:
                remedy = "Use a model that has `images` in /v1/models, on vLLM."
                place = f"messages.{number}.content"
                raise UnsupportedError.in_field(place, "this model takes no images", remedy)
            if "tool_calls" in message and not {"tool_calls", "tools"} & self._template_words:
                problem = "this model's template would leave them out"
                remedy = "Use a model that has `tools` in /v1/models."
                raise UnsupportedError.in_field(f"messages.{number}.tool_calls", problem, remedy)

    def _variables(self, fields: Json) -> Json:
        """What the template is told besides the messages. It takes its fields from the request."""
        given = fields.pop("chat_template_kwargs", {})
        known = self._model.vocabulary.template.variables
        switch = _switch_in(given)
        for name, value in given.items():
            place = f"chat_template_kwargs.{name[:100]}"
            if _NO_VARIABLES.fullmatch(name):
                raise BadRequestError.in_field(place, "a request may not set this", "Leave it out.")
            spellings = THINKING_SWITCHES if name in THINKING_SWITCHES else [name]
            if value and known.isdisjoint(spellings):
                problem = "this model's template does not read it"
                raise UnsupportedError.in_field(place, problem, "Leave it out.")
        variables = self._thinking(fields) | thinking_switches(switch) | given
        return {name: value for name, value in variables.items() if name in known}

    def _thinking(self, fields: Json) -> Json:
        """The variables for the request's `reasoning_effort`, which stays only if it is read."""
        proven, template = self._model.capabilities, self._model.vocabulary.template
        if not (effort := fields.pop("reasoning_effort", None)):
            # A parser that is not told waits for the end of a thought, which may never begin: the
            # template may have thinking off, or a fine-tune may have lost its base's thoughts.
            is_off = template.is_thinking_off or (proven and not proven.reasoning)
            return thinking_switches(False if is_off and not self._splits_thoughts else None)
        variables = thinking_switches(effort != "none")
        if "reasoning_effort" in template.variables:
            is_too_low = effort == "none" and self._model.vocabulary.has_channels
            variables["reasoning_effort"] = "low" if is_too_low else effort
            fields["reasoning_effort"] = variables["reasoning_effort"]
        if effort != "none" and template.variables.isdisjoint(variables):
            problem = "this model's template has no switch for thinking"
            raise UnsupportedError.in_field("reasoning_effort", problem, "Leave it out.")
        return variables

    def _splitter(self, path: str, fields: Json) -> ThoughtSplitter | None:
        is_own_start = any(name in fields for name in _SHAPES_ITS_OWN_START)
        if path != CHAT_PATH or is_own_start or not self._splits_thoughts:
            return None
        switch = _switch_in(fields.get("chat_template_kwargs", {}))
        opened = self._model.vocabulary.template.opened_thoughts[switch]
        return ThoughtSplitter(self._model.thought_tags, opened.closing or None)


def _switch_in(variables: Json) -> bool | None:
    return next((bool(variables[name]) for name in THINKING_SWITCHES if name in variables), None)


def _with_scene(messages: list[Json], scene: str) -> list[Json]:
    """Corral's `prompt` ends the system message."""
    first, *rest = messages
    if first["role"] == "system" and type(first["content"]) is str:
        return [first | {"content": f"{first['content']}\n\n{scene}".lstrip()}, *rest]
    return [{"role": "system", "content": scene}, *messages]
