// Who is looking. The API decides what they may see; this only spares them views that it would refuse.

import { call } from "../shared/api.js";

const ROLES = ["limited", "app", "developer", "operator"];

export const viewer = { name: "", role: "limited" };

export const isAtLeast = (role) => ROLES.indexOf(viewer.role) >= ROLES.indexOf(role);

export async function identify() {
  try {
    Object.assign(viewer, await call("me"));
  } catch (error) {
    if (error.status !== 403) throw error; // A token that is limited to routes has only /v1.
  }
}
