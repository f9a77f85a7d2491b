import assert from "node:assert/strict";
import { test } from "node:test";

import { decodeText, encodeText } from "../src/bytes.ts";
import { requestDocument } from "../src/http.ts";
import { clone, decodeBase64, encodeBase64, equal, escapePath, make, parseDuration, parseJson } from "../src/index.ts";
import { parseQuantity, secretData, secretText, selectorText, selects, timestamp, toJson } from "../src/index.ts";
import { Pod, Secret } from "../src/kinds.ts";
import { keyDocument, readKey } from "../src/object.ts";

test("an integer past 2^53 is a bigint, and nothing else is", () => {
  const text = String.raw`{"a":[9007199254740991,9007199254740993,-9223372036854775808,18446744073709551615,1e+300],"b":"\\\"9007199254740993","c":0.12345678901234568,"__proto__":{"d":9007199254740992}}`;
  const value = parseJson(text) as { a: unknown[] };
  assert.deepEqual(value.a, [9007199254740991, 9007199254740993n, -(2n ** 63n), 2n ** 64n - 1n, 1e300]);
  assert.equal(toJson(value), text);
  assert.equal(parseJson("9007199254740993"), 9007199254740993n);
});

test("text never passes for a bigint", () => {
  const value = { bigint1: "bigint2", b: ["bigint!3", 'x"bigint4'], c: 5n, d: new Date(0), e: undefined };
  assert.equal(
    toJson(value),
    String.raw`{"bigint1":"bigint2","b":["bigint!3","x\"bigint4"],"c":5,"d":"1970-01-01T00:00:00.000Z"}`,
  );
});

test("text that was cut within a character is mended, and a cycle is an error", () => {
  assert.equal(toJson(["🌍🌍".slice(0, 3), "\\ud83c"]), '["🌍\ufffd","\\\\ud83c"]');
  const cycle: unknown[] = [];
  cycle.push(cycle);
  assert.throws(() => toJson(cycle), /circular/);
});

test("equality ignores the order of members, and only that", () => {
  assert.ok(equal({ a: 1, b: [{ c: 2n ** 60n }], d: undefined }, clone({ b: [{ c: 2n ** 60n }], a: 1 })));
  for (const other of [{ a: [2, 1] }, { a: [1] }, { a: [1, 2], b: null }, { a: { 0: 1, 1: 2 } }, null]) {
    assert.ok(!equal({ a: [1, 2] }, other), JSON.stringify(other));
  }
});

test("UTF-8 and base64 agree with Node's on any bytes", () => {
  const edges = [
    0, 0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc1, 0xc2, 0xe0, 0xe1, 0xed, 0xf0, 0xf1, 0xf4, 0xf5,
  ];
  for (let number = 0; number < edges.length ** 4; number += 7) {
    const bytes = Uint8Array.from(
      [0, 1, 2, 3],
      (place) => edges[Math.floor(number / edges.length ** place) % edges.length]!,
    );
    assert.equal(decodeText(bytes), new TextDecoder().decode(bytes), bytes.join());
    assert.equal(encodeBase64(bytes), Buffer.from(bytes).toString("base64"));
  }
  const long = "é🌍\ud800".repeat(50_000);
  assert.deepEqual(decodeBase64(encodeBase64(encodeText(long))), new TextEncoder().encode(long));
});

test("a Secret's entry is decoded, and an error never quotes it", () => {
  const secret = make(Secret, { metadata: { name: "db" }, data: secretData({ a: "süß", b: Uint8Array.of(0xff) }) });
  assert.equal(secretText(secret, "a"), "süß");
  assert.throws(() => secretText(secret, "b"), { message: "the entry b of Secret db is not UTF-8" });
  assert.throws(() => secretText(secret, "constructor"), { message: "Secret db has no entry constructor" });
});

test("a key with a slash comes back as it went", () => {
  for (const key of [
    { name: "a" },
    { name: "a/b" },
    { namespace: "a", name: "b/c" },
    { namespace: "a/b", name: "c" },
  ]) {
    assert.deepEqual(readKey(keyDocument(key)), key);
  }
});

test("a selector becomes text, and matches", () => {
  const selector = {
    matchLabels: { app: "web", empty: "" },
    matchExpressions: [
      { key: "tier", operator: "NotIn", values: ["a", "b"] },
      { key: "example.com/on", operator: "Exists" },
      { key: "constructor", operator: "DoesNotExist" },
    ],
  };
  assert.equal(selectorText(selector), "app=web,empty=,tier notin (a,b),example.com/on,!constructor");
  const pod = (more: object) =>
    make(Pod, { metadata: { labels: { app: "web", empty: "", "example.com/on": "", ...more } } });
  assert.ok(selects(selector, pod({})) && selects(selector, pod({ tier: "c" })));
  for (const more of [{ app: "db" }, { tier: "b" }, { constructor: "" }]) assert.ok(!selects(selector, pod(more)));
});

test("a malformed selector is refused, and never selects more", () => {
  assert.throws(() => selectorText({ app: "web" } as object), /not `app`/);
  assert.throws(() => selectorText({ matchLabels: { app: "web,!x" } }), /not a label value/);
  assert.throws(() => selectorText({ matchLabels: { "": "web" } }), /not a label name/);
  assert.throws(() => selectorText({ matchExpressions: [{ key: "a", operator: "In" }] }), /at least one value/);
  assert.throws(() => selectorText({ matchExpressions: [{ key: "a", operator: "Near" }] }), /not an operator/);
});

test("durations, quantities and times", () => {
  assert.deepEqual(["0", "500ms", "1.5h", "1h30m", "7d"].map(parseDuration), [0, 500, 54e5, 54e5, 6048e5]);
  for (const text of ["", "5", "-1s", "1h 30m", "1s!", "1w"])
    assert.throws(() => parseDuration(text), /not a duration/);
  assert.deepEqual(["100m", "2Gi", "1.5k", "1e3", "1E", "-3", 4, "5n"].map(parseQuantity), [
    0.1,
    2 ** 31,
    1500,
    1000,
    1e18,
    -3,
    4,
    5e-9,
  ]);
  for (const text of ["", "1K", "Gi", "1 Gi", "1mi"]) assert.throws(() => parseQuantity(text), /not a quantity/);
  assert.equal(timestamp(new Date("2026-01-02T03:04:05.999Z")), "2026-01-02T03:04:05Z");
});

test("text stays one segment of a path", () => {
  assert.deepEqual(["a/b c?é", "..", "a.b", "(*)"].map(escapePath), [
    "a%2Fb%20c%3F%C3%A9",
    "%2E%2E",
    "a.b",
    "%28%2A%29",
  ]);
});

test("a JSON body brings its content type", () => {
  const request = { peer: { origin: "https://example.org" }, path: "/", json: { id: 2n ** 60n } };
  const { headers, body } = requestDocument(request);
  assert.deepEqual([headers, body], [[["content-type", "application/json"]], '{"id":1152921504606846976}']);
  assert.deepEqual(requestDocument({ ...request, headers: { "Content-Type": "a/b" } }).headers, [
    ["Content-Type", "a/b"],
  ]);
  assert.throws(() => requestDocument({ ...request, body: "" }), /not both/);
  assert.throws(() => requestDocument({ ...request, timeoutMs: NaN }), /not a number of milliseconds/);
});
