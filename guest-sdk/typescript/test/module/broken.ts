export function broken(): unknown {
  return JSON.parse("{");
}
