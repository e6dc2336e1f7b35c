// Showing one view at a time, and keeping it up to date.
//
// A view has `load(place)`, which fetches, and `draw(data, place)`, which gives elements. It may have `onShown()`.
// It is loaded again `everySeconds`, while the tab can be seen.

import { byId, update } from "../shared/dom.js";
import { empty, failure } from "../shared/widgets.js";

const REST = 10; // After a slow load it waits this many times as long, so that it is no burden.

let current = null;

export function show(view, place) {
  const isNew = view !== current?.view || place.parts[0] !== current.place.parts[0];
  stop();
  current = { view, place, timer: null, draw: null };
  if (isNew) {
    update(byId("view"), empty("Loading…"));
    update(byId("problem"));
    byId("view").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  refresh(current);
}

export function stop() {
  clearTimeout(current?.timer);
  current = null;
}

// For a view whose own state has changed.
export const redraw = () => current?.draw?.();

async function refresh(showing) {
  const { view, place } = showing;
  clearTimeout(showing.timer);
  const began = performance.now();
  const [data, error] = await view.load(place).then((data) => [data], (error) => [null, error]);
  if (showing !== current) return;
  if (error && error.status === undefined) throw error; // A fault of the page's own.
  const isFirst = !showing.draw;
  if (!error) showing.draw = () => update(byId("view"), view.draw(data, place));
  if (showing.draw) showing.draw();
  else update(byId("view"));
  if (isFirst && !error) view.onShown?.();
  const stale = showing.draw ? " What you see may be out of date." : "";
  update(byId("problem"), error && failure(`${error.message} ${error.remedy}${stale}`, () => refresh(showing)));
  clearTimeout(showing.timer);
  const pause = Math.max(1000 * view.everySeconds, error ? 0 : REST * (performance.now() - began));
  if (view.everySeconds) showing.timer = setTimeout(() => document.hidden || refresh(showing), pause);
}

document.addEventListener("visibilitychange", () => current && !document.hidden && refresh(current));
