// A streamed chat completion.

import { ApiError, noAnswer, request } from "../shared/api.js";

// Fills in `reply` as the answer comes, and calls `onChange` each time. It never throws.
export async function streamReply(body, reply, signal, onChange) {
  const began = performance.now();
  const elapsed = () => (performance.now() - began) / 1000;
  try {
    const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
    const response = await request("v1/chat/completions", { body: streamed, signal });
    reply.answeredBy = response.headers.get("X-Corral-Submission");
    reply.isTruncated = response.headers.has("X-Corral-Truncated");
    for await (const { choices: [choice], usage } of chunksOf(response)) {
      reply.text += choice?.delta.content ?? "";
      reply.reasoning += choice?.delta.reasoning ?? "";
      if (reply.text || reply.reasoning) reply.firstTokenSeconds ??= elapsed();
      reply.finishReason ??= choice?.finish_reason;
      reply.tokens = usage?.completion_tokens ?? reply.tokens;
      onChange();
    }
    reply.seconds = elapsed();
  } catch (error) {
    if (!signal.aborted) reply.error = error.message;
  }
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { done, value } = await reader.read().catch(noAnswer);
    if (done) noAnswer(); // A whole stream ends with [DONE].
    const events = (unfinished + value).split("\n\n");
    unfinished = events.pop();
    for (const data of events.map((event) => event.replace(/^data: /, ""))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(502, chunk.error);
      yield chunk;
    }
  }
}
