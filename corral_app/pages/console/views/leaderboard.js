// The ratings from the arena's votes.

import { call } from "../../shared/api.js";
import { h } from "../../shared/dom.js";
import { leaderboard } from "../../shared/leaderboard.js";
import { to } from "../address.js";
import { heading, matching, paged, searchBox } from "../parts.js";
import { isAtLeast } from "../viewer.js";

export const standings = {
  everySeconds: 30,
  load: () => call("leaderboard"),
  draw(all) {
    const found = matching(all, (each) => `${each.model_name} ${each.submission_id}`);
    const linkTo = (each) => isAtLeast("operator") && to(`models/${each.submission_id}`);
    return [
      heading("Leaderboard", searchBox("Search models"), h("a.button.primary", { href: "arena" }, "Vote in the arena")),
      h("section.card", all.length ? paged(found, (shown) => leaderboard(all, shown, linkTo)) : leaderboard(all)),
    ];
  },
};
