// What predicates and mappers are shown.

import { equal } from "./json.ts";
import { type KeyLike, type Kind, type Resource, type Target, type Untyped } from "./object.ts";
import { readOptionalObject, readTarget } from "./object.ts";

/** A change to one object. A namesake with a new UID is a deletion and then a creation. */
export interface Event<T = Untyped> extends Target {
  /** Absent if it was created, or was there at start. */
  readonly before: Resource<T> | undefined;
  /** Absent if it was deleted, or left the source's selector. */
  readonly after: Resource<T> | undefined;
}

/** A predicate's answer, with the reason that `trimtab explain` shows. */
export type Verdict = { keep: string } | { drop: string };

/** Whether the event is about an object of this kind. */
export function isEventOf<T>(event: Event<unknown>, kind: Kind<T>): event is Event<T> {
  return event.apiVersion === kind.apiVersion && event.kind === kind.kind;
}

/** Each state that the event has. A mapper answers for all of them. */
export function states<T>({ before, after }: Event<T>): Resource<T>[] {
  return [before, after].filter((state) => state !== undefined);
}

/** Whether the part that `pick` returns differs. A creation or a deletion changes every part that the object has. */
export function changed<T>({ before, after }: Event<T>, pick: (object: Resource<T>) => unknown): boolean {
  return !equal(before && pick(before), after && pick(after));
}

export function readEvent([target = "", before, after]: readonly string[]): Event {
  const address = readTarget(JSON.parse(target) as Kind & { key: KeyLike });
  return { ...address, before: readOptionalObject(before), after: readOptionalObject(after) };
}
