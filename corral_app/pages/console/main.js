// The console: it is for looking and trying. Every action is a link to its form in Prefect.

import { byId, h, update } from "../shared/dom.js";
import { whenSignedIn } from "../shared/sign_in.js";
import { empty, failure } from "../shared/widgets.js";
import { here, to } from "./address.js";
import { tabLinks } from "./parts.js";
import { loadPrefectLinks, prefectLink } from "./prefect.js";
import { redraw, show, stop } from "./screen.js";
import { identify, isAtLeast, viewer } from "./viewer.js";
import { fleet } from "./views/fleet.js";
import { standings } from "./views/leaderboard.js";
import { model } from "./views/model.js";
import { models } from "./views/models.js";
import { playground } from "./views/playground.js";
import { reference } from "./views/reference.js";
import { route } from "./views/route.js";
import { usage } from "./views/usage.js";

const PREFECT_LINKS_MS = 60_000;

// `item` is the view of an address with a further part, as in #/models/ID.
const SECTIONS = [
  { name: "fleet", title: "Fleet", role: "operator", view: fleet, item: route },
  { name: "models", title: "Models", role: "developer", view: models, item: model },
  { name: "playground", title: "Playground", role: "limited", view: playground },
  { name: "usage", title: "Usage", role: "developer", view: usage },
  { name: "leaderboard", title: "Leaderboard", role: "app", view: standings },
  { name: "api", title: "API", role: "limited", view: reference, item: reference },
];

const nowhere = {
  load: async () => null,
  draw: () => empty("This token has no such view. ", h("a", { href: to("") }, "Go to the start"), "."),
};

const openSections = () => SECTIONS.filter(({ role }) => isAtLeast(role));

const sectionAt = ({ name }) => (name ? openSections().find((each) => each.name === name) : openSections()[0]);

function navigate() {
  const place = here();
  const section = sectionAt(place);
  document.title = [place.parts[0], section?.title, "Corral"].filter(Boolean).join(" · ");
  drawNavigation();
  show((place.parts.length ? section?.item : section?.view) ?? nowhere, place);
}

function drawNavigation() {
  const links = openSections().map((each) => [each.title, to(each.name), each === sectionAt(here())]);
  update(byId("nav"), tabLinks(links), isAtLeast("app") && h("a", { href: "arena" }, "Arena"), prefectLink("Prefect", "deployments", { limit: 25 }));
}

async function followPrefect(signedIn) {
  if (signedIn.aborted) return;
  await loadPrefectLinks();
  drawNavigation();
  redraw();
  setTimeout(followPrefect, PREFECT_LINKS_MS, signedIn);
}

async function start(signedIn) {
  update(byId("view"), empty("Loading…"));
  try {
    await identify();
  } catch (error) {
    return update(byId("view"), failure(error.message, () => start(signedIn)));
  }
  update(byId("who"), viewer.name);
  signedIn.onabort = stop;
  addEventListener("hashchange", navigate, { signal: signedIn });
  navigate();
  if (isAtLeast("operator")) followPrefect(signedIn);
}

whenSignedIn(start);
