// Bundles a policy with all that it imports, and makes a component of that and QuickJS.

import { renameSync, writeFileSync } from "node:fs";
import { SourceMap, type SourceMapPayload, type SourceMapping } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { componentize } from "componentize-qjs";
import { build } from "esbuild";

const SOURCES = fileURLToPath(new URL(".", import.meta.url));
// https://github.com/WebAssembly/component-model/blob/main/design/mvp/Binary.md
const HEADER_BYTES = 8;
const COMPONENT_SECTION = 4;

/** Where each line of the bundle comes from, unless that is the SDK or a dependency. */
function placesOf(code: string, sourceMap: string): Record<number, string> {
  const map = new SourceMap(JSON.parse(sourceMap) as SourceMapPayload);
  const places: Record<number, string> = {};
  code.split("\n").forEach((line, index) => {
    const entry: Partial<SourceMapping> = map.findEntry(index, line.length);
    const { generatedLine, originalSource = "", originalLine = 0 } = entry;
    const isOwn = !/node_modules|<stdin>/.test(originalSource) && !resolve(originalSource).startsWith(SOURCES);
    if (generatedLine === index && isOwn) places[index + 1] = `${originalSource}:${String(originalLine + 1)}`;
  });
  return places;
}

async function bundle(entry: string): Promise<string> {
  const contents = `
    import { exportsOf } from ${JSON.stringify(resolve(SOURCES, "module/exports.ts"))};
    import policy from ${JSON.stringify(resolve(entry))};
    export const { setup, dispatcher } = exportsOf(policy);`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: process.cwd() },
    bundle: true,
    format: "esm",
    target: "es2023",
    // As for a web page, a package gets the build of itself that needs nothing of Node's.
    platform: "browser",
    external: ["trimtab:*"],
    outfile: "bundle.js",
    sourcemap: "external",
    sourcesContent: false,
    write: false,
    logLevel: "silent",
  });
  const output = (suffix: string): string => outputFiles.find(({ path }) => path.endsWith(suffix))?.text ?? "";
  const places = JSON.stringify(placesOf(output(".js"), output(".map")));
  return `${output(".js")}\nconst TRIMTAB_PLACES = ${JSON.stringify(places)};\n`;
}

/**
 * componentize-qjs wraps the component together with a stub of its module loader. The stub has a memory of its own,
 * and the host cannot rewind two. So this takes the first nested component, and the host stands in for the stub.
 */
function unwrapped(component: Buffer): Buffer {
  let offset = HEADER_BYTES;
  while (offset < component.length) {
    const id = component.readUInt8(offset++);
    let size = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = component.readUInt8(offset++);
      size += (byte & 0x7f) * scale;
    }
    if (id === COMPONENT_SECTION) return component.subarray(offset, offset + size);
    offset += size;
  }
  throw new Error("componentize-qjs made no nested component; use the version that sdk/package.json names");
}

async function main([entry, module, ...rest]: string[]): Promise<void> {
  if (!entry || !module || rest.length > 0) throw new Error("usage: tsx sdk/src/build.ts ENTRY.ts MODULE.wasm");
  const { component } = await componentize({
    witPath: resolve(SOURCES, "../wit/policy.wit"),
    world: "dispatching-policy",
    jsSource: await bundle(entry),
    sync: true,
  });
  // A running host never sees half a module.
  writeFileSync(`${module}.part`, unwrapped(component));
  renameSync(`${module}.part`, module);
}

try {
  await main(process.argv.slice(2));
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
}
