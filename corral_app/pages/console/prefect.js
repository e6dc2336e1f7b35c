// Links into Prefect's UI, where operators start work. Others get none.

import { call } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { withQuery } from "./address.js";

let links = { url: null, forms: {} };

export async function loadPrefectLinks() {
  links = await call("prefect").catch(() => links);
}

// After signing in, Prefect adds text to the end of the address. `from` is there to take it.
function outward(selector, url, query, label) {
  return h(selector, { href: withQuery(url, { ...query, from: "corral" }), target: "_blank", rel: "noopener" }, label);
}

export function prefectLink(label, path, query) {
  return links.url && outward("a.outward", `${links.url}/${path}`, query, label);
}

// A deployment's form, with these parameters filled in.
export function form(label, deployment, parameters, kind = "") {
  const url = links.forms[deployment];
  const query = { parameters: parameters && JSON.stringify(parameters) };
  return url && outward(`a.button.outward${kind && `.${kind}`}`, url, query, label);
}
