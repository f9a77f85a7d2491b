// For tests under Node. A module must not import this.

export { type Change, FakeHost, HostFailure, type Review, type World, ownedBy } from "./fake.ts";
export type { Actions, Planned } from "./planned.ts";
