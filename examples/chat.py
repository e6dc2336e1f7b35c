"""Streams a reply from a route. OpenAI's client reads OPENAI_BASE_URL and OPENAI_API_KEY."""

import sys

from openai import OpenAI

route, message = sys.argv[1:]
messages = [{"role": "user", "content": message}]
for chunk in OpenAI().chat.completions.create(model=route, messages=messages, stream=True):
    print(chunk.choices[0].delta.content or "", end="", flush=True)
print()
