// The API's reference, from its OpenAPI document. #/api/NAME shows one of its types.

import { call } from "../../shared/api.js";
import { h } from "../../shared/dom.js";
import { badge, empty, note, table } from "../../shared/widgets.js";
import { to } from "../address.js";
import { card, heading, listing, matching, noMatch, searchBox } from "../parts.js";
import { API_ROOT } from "../snippets.js";
import { viewer } from "../viewer.js";

const TONES = { get: "good", post: "busy", delete: "bad" };

let specification = null;

export const reference = {
  load: async () => (specification ??= await call("openapi.json")),
  draw: (_, { parts: [name] }) => (name ? typeView(name) : overview()),
};

function overview() {
  const all = Object.entries(specification.paths)
    .flatMap(([path, methods]) => Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })));
  const found = matching(all.filter(isOpen), (each) => `${each.method} ${each.path} ${each.description ?? ""}`);
  const tags = [...new Set(found.map((each) => each.tags[0]))];
  return [
    heading("API", searchBox("Search the API")),
    h("section.card.stack.tight",
      h("p", `These are the routes that your token may call, in Corral ${specification.info.version}. `
        + "OpenAI's clients work with /v1, and /openapi.json has this reference for programs."),
      listing(`curl ${API_ROOT}v1/models -H "Authorization: Bearer $CORRAL_TOKEN"`)),
    tags.length ? tags.map((tag) => card(tag, found.filter((each) => each.tags[0] === tag).map(operation))) : noMatch(),
  ];
}

function isOpen({ path, "x-roles": roles = ["operator"] }) {
  return viewer.role === "limited" ? path.startsWith("/v1/") : roles.includes(viewer.role);
}

function operation({ method, path, summary, description = summary, parameters = [], requestBody, responses }) {
  const schemaIn = (message) => message?.content?.["application/json"]?.schema;
  const [status, response] = Object.entries(responses)[0];
  const [first, ...rest] = description.split("\n\n");
  const asked = parameters.map((each) => ({ ...each.schema, ...each, name: `${each.name} (${each.in})` }));
  return h("details.operation",
    h("summary", badge(method.toUpperCase(), TONES[method]), h("code", path), h("span.muted", prose(first))),
    h("div.stack.tight",
      rest.map((paragraph) => h("p", prose(paragraph))),
      fieldTable([...asked, ...fieldsOf(schemaIn(requestBody))]),
      h("p", `It answers ${status}`, schemaIn(response) && [" with ", typeOf(schemaIn(response))], ".")));
}

function typeView(name) {
  const schema = Object.hasOwn(specification.components.schemas, name) && specification.components.schemas[name];
  if (!schema) return empty("The API has no such type.");
  return [
    heading(name),
    h("section.card.stack.tight", h("p", prose(schema.description)), fieldTable(fieldsOf(schema)) || typeOf(schema)),
  ];
}

const nameIn = (schema) => schema.$ref?.split("/").at(-1);

function fieldsOf(schema) {
  if (schema?.anyOf) return fieldsOf(schema.anyOf[0]);
  if (schema?.$ref) return fieldsOf(specification.components.schemas[nameIn(schema)]);
  return Object.entries(schema?.properties ?? {}).map(([name, field]) => ({ ...field, name, required: schema.required?.includes(name) }));
}

function fieldTable(fields) {
  const usual = (each) => ["string", "number", "boolean"].includes(typeof each.default) && `Default: ${JSON.stringify(each.default)}`;
  const columns = [
    ["Field", (each) => [h("code", each.name), each.required && note("Required")]],
    ["Type", (each) => [typeOf(each), note(usual(each))]],
    ["Meaning", (each) => prose(each.description), "text"],
  ];
  return fields.length > 0 && table("Fields", columns, fields);
}

function typeOf(schema) {
  const options = schema.anyOf ?? schema.oneOf;
  if (schema.$ref) return h("a", { href: to(`api/${nameIn(schema)}`) }, nameIn(schema));
  if (options) return options.map((each, index) => [index > 0 && " or ", typeOf(each)]);
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map((each) => JSON.stringify(each)).join(", ");
  return schema.items ? ["a list of ", typeOf(schema.items)] : schema.type ?? "any value";
}

// Descriptions put code in backticks.
const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
