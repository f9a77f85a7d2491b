// Finds the host's program, and puts one question to `trimtab fake`.

import { spawnSync } from "node:child_process";
import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";

import { parseJson } from "../json.ts";

export interface Reply {
  results?: unknown[];
  /** It goes to the policy. */
  error?: string;
  /** It would end the call. */
  failure?: unknown;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** `TRIMTAB_BIN`, or else `trimtab` on `PATH`, or else the one that made the project. */
export function findProgram(environment = process.env, start = process.cwd()): string {
  if (environment.TRIMTAB_BIN) return environment.TRIMTAB_BIN;
  const name = process.platform === "win32" ? "trimtab.exe" : "trimtab";
  const directories = (environment.PATH ?? "").split(delimiter).filter((directory) => directory !== "");
  const onPath = directories.map((directory) => resolve(directory, name)).find(isProgram);
  if (onPath) return onPath;

  const note = (directory: string): string => join(directory, ".trimtab", "host");
  let directory = resolve(start);
  while (!existsSync(note(directory)) && dirname(directory) !== directory) directory = dirname(directory);
  if (existsSync(note(directory))) {
    const noted = resolve(directory, readFileSync(note(directory), "utf8").trim());
    if (isProgram(noted)) return noted;
  }
  throw new Error("a policy's tests need the program trimtab: install it on PATH, or set TRIMTAB_BIN to its path");
}

export function runFake(question: string): Reply {
  const program = findProgram();
  const run = spawnSync(program, ["fake"], { input: question, encoding: "utf8", maxBuffer: Infinity });
  // A program that fails at once also breaks the pipe, but its own words say more.
  if (run.status === null) throw new Error(`cannot run ${program}: ${run.error?.message ?? String(run.signal)}`);
  if (run.status !== 0) throw new Error(`\`${program} fake\` failed: ${run.stderr.trim()}`);
  return parseJson(run.stdout) as Reply;
}
