"""A model server that costs next to nothing, so that what is measured is the proxy in front.

It gives the same 32 words as a chat's reply or as a text's completion.
To a request that mentions SLOW it streams one word a second.
"""

import asyncio
import json
import sys

from aiohttp import web

from tests.standins.engine import REPLIES

WORDS = [f" {word}" for word in " ".join(REPLIES).split()[:32]]
SLOW, SLOW_WORDS = "Take your time.", WORDS[:10]
_USAGE = {"prompt_tokens": 700, "completion_tokens": len(WORDS), "total_tokens": 700 + len(WORDS)}
_LABEL = {"id": "1", "created": 1, "model": "model"}


def _events(words, is_chat):
    def event(text, finish_reason=None):
        said = {"delta": {"content": text}} if is_chat else {"text": text}
        choices = [{"index": 0, "finish_reason": finish_reason, **said}]
        kind = "chat.completion.chunk" if is_chat else "text_completion"
        usage = {"usage": _USAGE} if finish_reason else {}
        return f"data: {json.dumps({**_LABEL, 'object': kind, 'choices': choices, **usage})}\n\n"

    return [each.encode() for each in (*map(event, words), event("", "stop") + "data: [DONE]\n\n")]


class Engine:
    def __init__(self):
        self.open = self.most_open = 0
        self.streams = {is_chat: b"".join(_events(WORDS, is_chat)) for is_chat in (True, False)}

    async def complete(self, request):
        content, is_chat = await request.text(), "chat" in request.path
        if SLOW in content:
            return await self.trickle(request, is_chat)
        if json.loads(content).get("stream"):
            return web.Response(body=self.streams[is_chat], content_type="text/event-stream")
        message = {"role": "assistant", "content": "".join(WORDS)}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return web.json_response(
            {**_LABEL, "object": "chat.completion", "choices": choices, "usage": _USAGE}
        )

    async def trickle(self, request, is_chat):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            for event in _events(SLOW_WORDS, is_chat):
                await response.write(event)
                await asyncio.sleep(1)
        finally:
            self.open -= 1
        return response

    async def take_most_open(self, request):
        most, self.most_open = self.most_open, 0
        return web.json_response(most)


if __name__ == "__main__":
    engine, app = Engine(), web.Application()
    app.router.add_post("/v1/completions", engine.complete)
    app.router.add_post("/v1/chat/completions", engine.complete)
    app.router.add_get("/most-open", engine.take_most_open)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=2048, print=None)
