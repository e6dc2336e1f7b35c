// Links into Prefect's UI, where operators start work. Others get none.

import { call } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { withQuery } from "./address.js";

let links = { url: null, forms: {} };

export async function loadPrefectLinks() {
  links = await call("prefect").catch(() => links);
}

const outward = (selector, href, label) => h(selector, { href, target: "_blank", rel: "noopener" }, label);

export function prefectLink(label, path, query) {
  return links.url && outward("a.outward", withQuery(`${links.url}/${path}`, query), label);
}

// A deployment's form, with these parameters filled in.
export function form(label, deployment, parameters, kind = "") {
  const url = links.forms[deployment];
  const href = url && withQuery(url, { parameters: parameters && JSON.stringify(parameters) });
  return href && outward(`a.button.outward${kind && `.${kind}`}`, href, label);
}
