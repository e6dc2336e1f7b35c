// Code that makes the same call as the playground. It names a variable for the token, never the token.

export const API_ROOT = new URL(".", location.href).href;

const json = JSON.stringify; // Its strings, numbers, lists and objects are also Python's.

const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function python({ model, messages, ...sampling }) {
  return [
    "import os",
    "import openai",
    "",
    `client = openai.OpenAI(base_url=${json(`${API_ROOT}v1`)}, api_key=os.environ["CORRAL_TOKEN"])`,
    "stream = client.chat.completions.create(",
    `    model=${json(model)},`,
    "    messages=[",
    ...messages.map(({ role, content }) => `        {"role": ${json(role)}, "content": ${json(content)}},`),
    "    ],",
    ...Object.entries(sampling).map(([name, value]) => `    ${name}=${json(value)},`),
    "    stream=True,",
    ")",
    "for chunk in stream:",
    '    print(chunk.choices[0].delta.content or "", end="", flush=True)',
  ].join("\n");
}

export function curl(body) {
  return [
    `curl -N ${forShell(`${API_ROOT}v1/chat/completions`)}`,
    '-H "Authorization: Bearer $CORRAL_TOKEN" -H "Content-Type: application/json"',
    `-d ${forShell(json({ ...body, stream: true }))}`,
  ].join(" \\\n  ");
}
