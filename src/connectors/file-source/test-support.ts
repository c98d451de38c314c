import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import type { ReadContext, Source, Split } from "../kit/contract.ts";
import { type FileSourceOptions, fileSource } from "./index.ts";

export type TestContext = ReadContext & { batchSize: number; reasons: string[] };

/** A context whose directory holds these files until the test ends. */
export function folderWith(files: Record<string, string | Buffer> = {}): TestContext {
  const directory = mkdtempSync(join(tmpdir(), "millrace-files-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  const reasons: string[] = [];
  return {
    id: "files",
    parallelism: 1,
    directory,
    options: {},
    warn: (message) => void reasons.push(message),
    signal: new AbortController().signal,
    batchSize: 100,
    now: () => 0,
    sleep: async () => {},
    skipped: (reason) => void reasons.push(reason),
    reasons,
  };
}

export interface Read {
  records: unknown[];
  places: (string | undefined)[];
  /** Each position that was yielded, and how many records came before it. */
  stops: { position: unknown; count: number }[];
}

export async function readSplit(
  source: Source<unknown>,
  split: Split,
  from: unknown,
  context: ReadContext,
): Promise<Read> {
  const read: Read = { records: [], places: [], stops: [] };
  // A checkpoint keeps only plain data.
  for await (const batch of source.read(JSON.parse(JSON.stringify(split)), from, context)) {
    read.records.push(...batch.records);
    read.places.push(...batch.records.map((_, index) => batch.locate?.(index)));
    read.stops.push({ position: batch.position, count: read.records.length });
  }
  return read;
}

export async function readAll(source: Source<unknown>, context: ReadContext): Promise<unknown[]> {
  const records: unknown[] = [];
  const splits = await source.splits(context);
  const found = await source.enumerator?.next({ state: undefined, ended: [], open: splits }, context);
  for (const split of [...splits, ...(found?.splits ?? [])]) {
    for await (const batch of source.read(split, undefined, context)) records.push(...batch.records);
  }
  return records;
}

export function readFile(name: string, content: string | Buffer, options?: FileSourceOptions): Promise<unknown[]> {
  return readAll(fileSource(name, options), folderWith({ [name]: content }));
}

/** The error's code, message and fix as one text, or "no error". */
export async function failure(work: Promise<unknown> | (() => unknown)): Promise<string> {
  try {
    await (typeof work === "function" ? work() : work);
    return "no error";
  } catch (error) {
    const { code, message, fix } = error as Record<string, string>;
    return `${code}: ${message} ${fix}`;
  }
}
