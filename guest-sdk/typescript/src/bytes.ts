// Base64 and UTF-8, from what both QuickJS and Node have.

const CHUNK = 8192;
// A whole character, or else the longest start of one, or else one byte: each of the latter two becomes U+FFFD.
const SEQUENCE =
  /([\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{2})|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf]|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]?|[\x80-\xff]/g;

/** One character for each byte. */
function toBinary(bytes: Uint8Array): string {
  let binary = "";
  for (let start = 0; start < bytes.length; start += CHUNK) {
    binary += String.fromCharCode(...bytes.subarray(start, start + CHUNK));
  }
  return binary;
}

function fromBinary(binary: string): Uint8Array {
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/** Bytes as base64. */
export function encodeBase64(bytes: Uint8Array): string {
  return btoa(toBinary(bytes));
}

/** The bytes of base64 text. */
export function decodeBase64(text: string): Uint8Array {
  return fromBinary(atob(text));
}

// `escape` and `unescape` are the only native way between text and UTF-8 in QuickJS.

export function encodeText(text: string): Uint8Array {
  return fromBinary(unescape(encodeURIComponent(text.toWellFormed())));
}

/** What is not UTF-8 is an error if `fatal`, and is otherwise replaced. */
export function decodeText(bytes: Uint8Array, fatal = false): string {
  const binary = toBinary(bytes);
  try {
    return decodeURIComponent(escape(binary));
  } catch {
    if (fatal) throw new TypeError("the bytes are not UTF-8");
    return binary.replace(SEQUENCE, (_, whole?: string) => (whole ? decodeURIComponent(escape(whole)) : "\ufffd"));
  }
}
