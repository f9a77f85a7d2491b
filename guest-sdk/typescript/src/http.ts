// Requests and commands that the host carries out for a policy, and what comes of them.

import { decodeBase64, decodeText, encodeBase64, encodeText } from "./bytes.ts";
import { parseJson, toJson } from "./json.ts";
import { type AnyManifest, type KeyLike, keyDocument, keyOf } from "./object.ts";
import { wholeMs } from "./values.ts";

const TIMEOUT_MS = 30_000;
const LONGEST_TIMEOUT_MS = 2 ** 32 - 1;

/** Whom a request goes to. The manifest's `calls` must grant it, and a Pod must be one that this call read. */
export type Peer = { pod: AnyManifest; port: number } | { service: KeyLike; port: number } | { origin: string };

/** PEM text. Without `ca`, the system's roots are trusted. */
export interface Tls {
  ca?: string;
  /** A client certificate, a line break, and its key. */
  identity?: string;
  serverName?: string;
}

/** An HTTP request. */
export interface Request {
  peer: Peer;
  /** Default: `GET`. */
  method?: string;
  /** From the first slash, with any query. Put text from elsewhere through {@link escapePath}. */
  path: string;
  headers?: Record<string, string> | [name: string, value: string][];
  body?: string | Uint8Array;
  /** A body that is sent as JSON, with that content type unless `headers` has one. */
  json?: unknown;
  /** Without it the request is plain HTTP, except to an `https` origin. */
  tls?: Tls;
  /** Default: 30 seconds. */
  timeoutMs?: number;
}

/** A command, which no shell reads. */
export interface Command {
  pod: AnyManifest;
  container: string;
  command: readonly string[];
  /** Default: 30 seconds. */
  timeoutMs?: number;
}

export type BodyDocument = string | { base64: string };

/** The bytes of a response, or of a command's output. */
export class Body {
  readonly #document: BodyDocument;

  constructor(document: BodyDocument = "") {
    this.#document = document;
  }

  bytes(): Uint8Array {
    return typeof this.#document === "string" ? encodeText(this.#document) : decodeBase64(this.#document.base64);
  }

  /** What is not UTF-8 is replaced. */
  text(): string {
    return typeof this.#document === "string" ? this.#document : decodeText(this.bytes());
  }

  json(): unknown {
    try {
      return parseJson(this.text());
    } catch {
      // The engine's own message quotes the text, which may be a secret.
      throw new SyntaxError("the body is not JSON");
    }
  }
}

interface ResponseDocument {
  status: number;
  headers?: [string, string][];
  body?: BodyDocument;
}

/** An HTTP response. */
export class Response extends Body {
  readonly status: number;
  readonly headers: readonly (readonly [name: string, value: string])[];

  constructor({ status, headers = [], body }: ResponseDocument) {
    super(body);
    this.status = status;
    this.headers = headers;
  }

  /** Whether the status is 2xx. */
  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  /** The first header of this name, in any case. */
  header(name: string): string | undefined {
    return this.headers.find(([found]) => found.toLowerCase() === name.toLowerCase())?.[1];
  }
}

/** How far a call or a command has come. After `failed`, the peer may have acted all the same. */
export type Progress =
  | { state: "unsent" }
  | { state: "pending" }
  | { state: "answered"; response: Response }
  | { state: "exited"; exitCode: number; stdout: Body; stderr: Body; truncated: boolean }
  | { state: "failed"; cause: string };

/** How the last request of a poll ended. */
export type Polled = Extract<Progress, { state: "answered" | "failed" }> & {
  /** Since that request ended. */
  ageMs: number;
  /** Since the first of the requests in a row that ended alike. */
  unchangedMs: number;
  /** Since the first of the requests in a row that got no 2xx. It is 0 after a 2xx. */
  failingMs: number;
};

/** Percent-encodes text for one segment of a path, or for a name or value in a query. */
export function escapePath(text: string): string {
  const escaped = encodeURIComponent(text.toWellFormed());
  const rest = /^\.+$/.test(text) ? /\./g : /[!'()*]/g;
  return escaped.replace(rest, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

// The rest is for the SDK: the documents in which the host takes and gives these.

export type ProgressDocument =
  | "unsent"
  | "pending"
  | { answered: ResponseDocument }
  | { exited: { exitCode: number; stdout?: BodyDocument; stderr?: BodyDocument; truncated?: boolean } }
  | { failed: string };

export interface PolledDocument {
  last: { answered: ResponseDocument } | { failed: string };
  ageMs: number;
  unchangedMs: number;
  failingMs: number;
}

export interface RequestDocument {
  peer: { pod: { key: KeyLike; port: number } } | { service: { key: KeyLike; port: number } } | { origin: string };
  tls?: Tls | undefined;
  method: string;
  path: string;
  headers: [string, string][];
  body?: BodyDocument | undefined;
  timeoutMs: number;
}

export interface CommandDocument {
  pod: KeyLike;
  container: string;
  command: readonly string[];
  timeoutMs: number;
}

export function readProgress(document: ProgressDocument): Progress {
  if (typeof document === "string") return { state: document };
  if ("answered" in document) return { state: "answered", response: new Response(document.answered) };
  if ("failed" in document) return { state: "failed", cause: document.failed };
  const { exitCode, stdout, stderr, truncated = false } = document.exited;
  return { state: "exited", exitCode, stdout: new Body(stdout), stderr: new Body(stderr), truncated };
}

export function readPolled({ last, ageMs, unchangedMs, failingMs }: PolledDocument): Polled {
  return { ...readProgress(last), ageMs, unchangedMs, failingMs } as Polled;
}

function peerDocument(peer: Peer): RequestDocument["peer"] {
  if ("pod" in peer) return { pod: { key: keyDocument(keyOf(peer.pod)), port: peer.port } };
  if ("service" in peer) return { service: { key: keyDocument(peer.service), port: peer.port } };
  return { origin: peer.origin };
}

function timeout(ms = TIMEOUT_MS): number {
  return Math.min(wholeMs(ms), LONGEST_TIMEOUT_MS);
}

export function requestDocument(request: Request): RequestDocument {
  const { peer, tls, method = "GET", path, headers: given = [], json } = request;
  const headers = Array.isArray(given) ? [...given] : Object.entries(given);
  let body = request.body instanceof Uint8Array ? { base64: encodeBase64(request.body) } : request.body;
  if (json !== undefined) {
    if (body !== undefined) throw new TypeError("a request takes `body` or `json`, not both");
    body = toJson(json);
    if (!headers.some(([name]) => name.toLowerCase() === "content-type")) {
      headers.push(["content-type", "application/json"]);
    }
  }
  return { peer: peerDocument(peer), tls, method, path, headers, body, timeoutMs: timeout(request.timeoutMs) };
}

export function commandDocument({ pod, container, command, timeoutMs }: Command): CommandDocument {
  return { pod: keyDocument(keyOf(pod)), container, command, timeoutMs: timeout(timeoutMs) };
}
