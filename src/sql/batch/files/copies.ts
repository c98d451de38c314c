// Copies of S3 objects in a query's temporary folder, where DuckDB, which has no network, can read them.
import { type FileHandle, mkdir, open } from "node:fs/promises";
import { dirname } from "node:path";
import { messageOf } from "../../../base/errors.ts";
import { inLanes } from "../../../base/lanes.ts";
import type { S3Store } from "../../../connectors/file-source/s3-store.ts";
import type { Listed } from "../../../connectors/file-source/store.ts";
import { S3_LIMITS } from "../../../storage/s3-options.ts";
import { quoteText } from "../../syntax/quoting.ts";
import { noRoom, type Scratch } from "../scratch.ts";

export type ByteRange = [start: number, end: number];

export const REQUESTS_AT_ONCE = 8;
/** What stands for `s3://` in a copy's path. The bucket and the key follow, so partition folders keep their names. */
const COPY_ROOT = String.raw`/millrace-sql-[\w-]+/\d+/s3/`;

/** An SQL expression for the URL of the object whose copy is at `path`. */
export function objectNameSql(path: string): string {
  return `regexp_replace(${path}, ${quoteText(`^.*?${COPY_ROOT}`)}, 's3://')`;
}

/** DuckDB's message, with each object in place of its copy. */
export function withObjectNames(message: string): string {
  return message.replace(new RegExp(`(?<![^\\s"'])[^\\s"']*?${COPY_ROOT}`, "g"), "s3://");
}

/** Has its object's size from the start. What has not been fetched reads as zeros, and takes no room. */
export class Copy {
  readonly object: Listed;
  readonly path: string;
  readonly #store: S3Store;
  readonly #scratch: Scratch;

  /** The sandbox has refused a key with `..` in it. */
  constructor(object: Listed, store: S3Store, scratch: Scratch) {
    this.object = object;
    this.path = `${scratch.newPath()}/s3/${object.path.slice("s3://".length)}`;
    this.#store = store;
    this.#scratch = scratch;
  }

  read([start, end]: ByteRange): Promise<Buffer> {
    return this.#store.fetchRange(this.object, start, end);
  }

  async write(bytes: Buffer, position: number): Promise<void> {
    this.#scratch.reserve(bytes.length);
    await this.#writing("r+", async (file) => {
      for (let done = 0; done < bytes.length; )
        done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
    });
  }

  create(): Promise<void> {
    return this.#writing("wx", (file) => file.truncate(this.object.size));
  }

  async #writing(flags: "wx" | "r+", work: (file: FileHandle) => Promise<void>): Promise<void> {
    try {
      if (flags === "wx") await mkdir(dirname(this.path), { recursive: true });
      const file = await open(this.path, flags);
      await work(file).finally(() => file.close());
    } catch (error) {
      throw noRoom(`Cannot copy ${this.object.name} to the temporary folder: ${messageOf(error)}.`);
    }
  }
}

/** Ranges that touch are fetched together, in requests of a bounded size. */
export async function fetchRanges(wanted: Iterable<[Copy, ByteRange[]]>): Promise<void> {
  const requests: [Copy, ByteRange][] = [];
  for (const [copy, ranges] of wanted) {
    const joined: ByteRange[] = [];
    for (const [start, end] of ranges.toSorted(([a], [b]) => a - b)) {
      const last = joined.at(-1);
      if (last && start <= last[1]) last[1] = Math.max(last[1], end);
      else joined.push([start, end]);
    }
    for (const [start, end] of joined)
      for (let from = start; from < end; from += S3_LIMITS.partBytes)
        requests.push([copy, [from, Math.min(end, from + S3_LIMITS.partBytes)]]);
  }
  await inLanes(requests, REQUESTS_AT_ONCE, async ([copy, range]) => copy.write(await copy.read(range), range[0]));
}

/** Resolves to the paths of the copies. */
export async function copyWhole(objects: Listed[], store: S3Store, scratch: Scratch): Promise<string[]> {
  const copies = objects.map((object) => new Copy(object, store, scratch));
  await inLanes(copies, REQUESTS_AT_ONCE, (copy) => copy.create());
  await fetchRanges(copies.map((copy) => [copy, [[0, copy.object.size]]]));
  return copies.map(({ path }) => path);
}
