// Kubernetes operators as pure functions, for the trimtab host.

export { decodeBase64, encodeBase64 } from "./bytes.ts";
export type { CallOptions, CallRecord, Calls, Changes, Context, FinalizerStages } from "./context.ts";
export type { Level, Refusal, WantedCall } from "./context.ts";
export { type Event, type Verdict, changed, isEventOf, states } from "./event.ts";
export type { Body, Command, Peer, Polled, Progress, Request, Response, Tls } from "./http.ts";
export { escapePath } from "./http.ts";
export { type Json, clone, equal, parseJson, toJson } from "./json.ts";
export { type Metric, counter, gauge } from "./metric.ts";
export type { AnyManifest, Condition, Key, KeyLike, Kind, Manifest, Resource } from "./object.ts";
export type { StoredCondition, Target, TargetLike, Untyped } from "./object.ts";
export { findCondition, isKind, isTrue, keyText, kind, make, sibling } from "./object.ts";
export { secretBytes, secretData, secretText } from "./object.ts";
export type { ApplyOptions, DeleteOptions, Guard, Outcome, PatchOptions, StatusMembers } from "./plan.ts";
export { Plan } from "./plan.ts";
export type { Admission, Crd, CrdVersion, Mutation, Need, Needs, Policy, Role, Ruling } from "./policy.ts";
export type { Schema, Setup, Verb } from "./policy.ts";
export { PermanentError, definePolicy } from "./policy.ts";
export type { Filter, Follow, Query, Search, SearchOptions } from "./search.ts";
export { selectorText, selects } from "./selector.ts";
export { parseDuration, parseQuantity, timestamp } from "./values.ts";
