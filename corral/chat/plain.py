"""A plain submission's replies: the engine applies the template and ends the turn."""

from corral.basics.json_bytes import Json
from corral.chat.chat_template import as_turns
from corral.chat.prompter import Prompt
from corral.chat.replies import Candidate, Reply, ReplySummary
from corral.chat.responder import Responder
from corral.engines.engine import CHAT_PATH


class PlainResponder(Responder):
    async def answer(self, prompt: Prompt, **fields: object) -> Reply:
        said = await self.ask({"messages": as_turns(prompt.conversation), **fields})
        return Reply(
            model_input=prompt.model_input,
            model_output=said.text.strip(),
            reasoning=said.reasoning.strip(),
            input_tokens=said.input_tokens or prompt.input_tokens,
            truncated=False,
            candidates=(Candidate(text=said.text.strip(), reward=None),),
            output_tokens=said.output_tokens,
            first_token_seconds=said.first_token_seconds,
            finish_reason="length" if said.finish_reason == "length" else "stop",
        )

    async def ask(self, fields: Json) -> ReplySummary:
        """What comes of a chat request that Corral itself wrote."""
        return await self.relay.send(CHAT_PATH, fields, _discard)


async def _discard(documents: list[Json]) -> None:
    pass
