// Remembers what was learned from a whole file while it does not change: in this process, and for a large file on disk.
import { createHash, randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";
import { ignore, VERSION } from "../kit/index.ts";
import type { Seen } from "./store.ts";

/** Part of every key, so that an entry of another format is never met. */
const ENTRY_FORMAT = 1;
const MEMORY_BYTES = 64 * 2 ** 20;
/** A smaller file is read again about as quickly as a process starts. */
const KEPT_FROM_BYTES = 8 * 2 ** 20;
const KEPT_ENTRIES = 2_000;

/** Serialised, so that each caller gets a copy. The oldest comes first. */
const entries = new Map<string, Buffer>();
let heldBytes = 0;

export function rememberedFolder(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "millrace", "files");
}

/** `question` is plain data with everything but the file that the answer depends on. So is the answer. */
export async function remembered<T>(file: Seen, question: unknown, learn: () => Promise<T>): Promise<T> {
  const { path, name, version, identity, arrivedMs } = file;
  const key = createHash("sha256")
    .update(JSON.stringify([ENTRY_FORMAT, VERSION, path, name, version, identity, arrivedMs, question]))
    .digest("hex");
  const large = file.size >= KEPT_FROM_BYTES;
  const known = entries.get(key) ?? (large ? await readFile(join(rememberedFolder(), key)).catch(ignore) : undefined);
  try {
    if (known) return deserialize(known);
  } catch {
    // An entry that a crash cut short is learned again.
  }
  const settled = identity === undefined || Date.now() - arrivedMs > tickMs(file);
  const answer = await learn();
  if (!settled) return answer;
  const bytes = serialize(answer);
  hold(key, bytes);
  // Without a folder that can be written, every process learns for itself.
  if (large) await keep(key, bytes).catch(ignore);
  return answer;
}

/** A write within one tick of a file system's clock leaves a file's times as they are. */
function tickMs({ arrivedMs }: Seen): number {
  return arrivedMs % 1000 === 0 ? 2000 : 20;
}

function hold(key: string, bytes: Buffer): void {
  heldBytes += bytes.length - (entries.get(key)?.length ?? 0);
  entries.set(key, bytes);
  for (const [oldest, { length }] of entries) {
    if (heldBytes <= MEMORY_BYTES) break;
    entries.delete(oldest);
    heldBytes -= length;
  }
}

async function keep(key: string, bytes: Buffer): Promise<void> {
  const folder = rememberedFolder();
  const pending = join(folder, `${key}.${randomUUID()}`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeFile(pending, bytes, { mode: 0o600 });
  await rename(pending, join(folder, key));
  const paths = (await readdir(folder)).map((name) => join(folder, name));
  if (paths.length <= KEPT_ENTRIES) return;
  const dated = await Promise.all(paths.map(async (path) => ({ path, ms: (await stat(path)).mtimeMs })));
  for (const { path } of dated.sort((a, b) => b.ms - a.ms).slice(KEPT_ENTRIES / 2)) await rm(path, { force: true });
}
