// One subtask's unfinished files. There may be thousands, so few are open: the records of the others wait in memory,
// and in a spool when that is full, until their file is closed and written in one go. A file that outlasts a checkpoint, or
// whose columns change under it, is written as several segments.
import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import type { Encoder, Encoding } from "../../formats/encoding.ts";
import { inLanes, isS3Location, type SinkContext, type SinkWriter } from "../kit/index.ts";
import type { ColumnNotes } from "./column-notes.ts";
import { type Disk, FILES_AT_ONCE, type OpenFile, SMALL_FILE_BYTES, usable } from "./disk.ts";
import type { Rolling } from "./options.ts";
import { partName, pendingName, segmentName } from "./part-names.ts";
import { type Divide, folderNamesIn } from "./partitions.ts";
import { JOINABLE_BYTES, PENDING_VERSION, type PendingParts, type SegmentedPart, type Written } from "./pending.ts";
import { Spool } from "./spool.ts";

/** Each unfinished file costs about a kilobyte while it waits. With more, the oldest is closed early. */
const MAX_UNFINISHED_FILES = 50_000;
const MAX_OPEN_FILES = 16;
/** Files for S3 are in memory until they are closed. */
const MAX_OPEN_FILES_ON_S3 = 4;
const MEMORY_BYTES = 32 * 1024 * 1024;
/** Bounds the hidden files of one part, and the time that its commit takes. */
const MAX_SEGMENTS = 10_000;

interface Part {
  subfolder: string;
  name: string;
  openedMs: number;
  /** How many segments are durable, and how many of those a pending value lists. */
  segments: number;
  listed: number;
  /** The revision of the columns in its first segment. */
  revision?: number;
  /** Of all its segments. */
  written: number;
  /** Of its durable segments. */
  durable: number;
  /** Of the segment that is being written, if one is. */
  encoder?: Encoder;
  /** About how many bytes of the file its records in the spool will make. */
  spooled: number;
  file?: OpenFile;
}

export interface PartWriterSetup {
  disk: Disk;
  folder: string;
  context: SinkContext;
  encoding: Encoding;
  rolling: Rolling;
  extension: string;
  written: Omit<Written, "columns" | "shared">;
  notes?: ColumnNotes;
  divide: Divide;
  /** What the records of all files may take before they go to the spool. */
  memoryBytes?: number;
}

export class PartWriter implements SinkWriter<unknown, PendingParts> {
  readonly #setup: PartWriterSetup;
  readonly #maxOpenFiles: number;
  readonly #spool: Spool<Part>;
  /** The unfinished files by subfolder, oldest first. */
  readonly #unfinished = new Map<string, Part>();
  readonly #closed: Part[] = [];
  #sequence = 0;
  #openFiles = 0;
  /** The sum of the encoders' `memoryBytes`. */
  #memoryBytes = 0;

  constructor(setup: PartWriterSetup) {
    this.#setup = setup;
    const remote = isS3Location(setup.folder);
    this.#maxOpenFiles = remote ? MAX_OPEN_FILES_ON_S3 : MAX_OPEN_FILES;
    // Named like a pending part, so that a sweep takes it if the process dies in the moment that it has a name.
    const name = pendingName(partName(setup.context, 0, randomUUID()));
    this.#spool = new Spool(`${remote ? tmpdir() : setup.folder}/${name}`);
  }

  async write(records: unknown[]): Promise<void> {
    const { rolling, encoding, divide, memoryBytes = MEMORY_BYTES } = this.#setup;
    const nowMs = performance.now();
    for (const part of this.#unfinished.values()) {
      if (nowMs - part.openedMs < rolling.maxAgeMs) break;
      await this.#close(part);
    }
    encoding.columns?.learn(records);
    for (const [subfolder, own] of divide(records)) {
      if (!this.#unfinished.has(subfolder) && this.#unfinished.size === MAX_UNFINISHED_FILES)
        await this.#close(this.#unfinished.values().next().value as Part);
      const begun = this.#unfinished.get(subfolder);
      if (begun && (this.#isOutdated(begun.encoder?.revision) || (begun.segments > 0 && hasLargeSegment(begun))))
        await this.#pause(begun);
      const part = this.#unfinished.get(subfolder) ?? this.#begin(subfolder, nowMs);
      part.encoder ??= encoding.newFile(folderNamesIn(subfolder));
      this.#memoryBytes -= part.encoder.memoryBytes;
      part.encoder.add(own);
      this.#memoryBytes += part.encoder.memoryBytes;
      const mayBeOpen = part.file !== undefined || this.#openFiles < this.#maxOpenFiles;
      if (sizeOf(part) >= rolling.maxBytes) await this.#close(part);
      else if (mayBeOpen && part.spooled + part.encoder.buffered >= encoding.chunkBytes) await this.#drain(part, false);
    }
    if (this.#memoryBytes > memoryBytes) this.#freeMemory();
  }

  flush(): Promise<PendingParts | undefined> {
    return this.#flush(false);
  }

  hold(): Promise<PendingParts | undefined> {
    return this.#flush(this.#setup.rolling.keepOpen === true);
  }

  async close(): Promise<void> {
    const { disk, folder } = this.#setup;
    this.#spool.close();
    const parts = [...this.#closed, ...this.#unfinished.values()];
    for (const { file } of parts) await file?.close(false);
    const unlisted = parts.flatMap(({ name, segments, listed, file }) =>
      Array.from({ length: segments + (file ? 1 : 0) - listed }, (_, at) => segmentName(name, listed + at)),
    );
    await inLanes(unlisted, FILES_AT_ONCE, (name) => disk.remove(`${folder}/${name}`));
  }

  async #flush(keepOpen: boolean): Promise<PendingParts | undefined> {
    const { folder, rolling, encoding, notes, context, written } = this.#setup;
    const parts = [...this.#unfinished.values()];
    if (parts.length + this.#closed.length === 0) return undefined;
    const isNews = this.#closed.length > 0 || parts.some(({ encoder }) => encoder);
    if (encoding.columns && isNews) await notes?.share(encoding.columns, context.attempt);
    const nowMs = performance.now();
    const end = (part: Part): Promise<void> =>
      keepOpen && nowMs - part.openedMs < rolling.maxAgeMs && part.segments + 1 < MAX_SEGMENTS
        ? this.#pause(part)
        : this.#close(part);
    const isSmall = (part: Part): boolean => sizeOf(part) <= SMALL_FILE_BYTES;
    const [small, large] = [parts.filter(isSmall), parts.filter((part) => !isSmall(part))];
    for (const part of large) await end(part);
    await inLanes(small, FILES_AT_ONCE, end);

    const closed = this.#closed.splice(0).map((part) => this.#list(part));
    // A large file is listed with its size, so that a commit which has to widen it does so for one at a time.
    const isPlain = ({ segments, outdated, bytes }: SegmentedPart): boolean =>
      segments === 1 && !outdated && (!notes || bytes <= SMALL_FILE_BYTES);
    return {
      version: PENDING_VERSION,
      folder,
      parts: closed.filter(isPlain).map(({ path }) => path),
      segmented: closed.filter((part) => !isPlain(part)),
      open: [...this.#unfinished.values()].map((part) => this.#list(part)),
      writer: { runId: context.runId, attempt: context.attempt, subtask: context.subtask },
      written: { ...written, columns: encoding.columns?.known, shared: notes !== undefined },
    };
  }

  #list(part: Part): SegmentedPart {
    const { subfolder, name, segments, written, revision } = part;
    part.listed = segments;
    return { path: subfolder + name, segments, bytes: written, outdated: this.#isOutdated(revision) };
  }

  #isOutdated(revision: number | undefined): boolean {
    return revision !== undefined && revision !== this.#setup.encoding.columns?.revision;
  }

  #begin(subfolder: string, openedMs: number): Part {
    const name = partName(this.#setup.context, this.#sequence++, this.#setup.extension);
    const part = { subfolder, name, openedMs, segments: 0, listed: 0, written: 0, durable: 0, spooled: 0 };
    this.#unfinished.set(subfolder, part);
    return part;
  }

  #freeMemory(): void {
    this.#spool.compact();
    for (const part of this.#unfinished.values()) {
      if (!part.encoder?.memoryBytes) continue;
      part.spooled += part.encoder.buffered;
      this.#spool.put(part, part.encoder.setAside());
    }
    this.#memoryBytes = 0;
  }

  /** Moves the part's records to its file: those in the spool, then the newer ones in memory. */
  async #drain(part: Part, last: boolean): Promise<OpenFile> {
    const encoder = part.encoder as Encoder;
    this.#memoryBytes -= encoder.memoryBytes;
    if (this.#spool.has(part)) {
      const newest = encoder.setAside();
      for (const piece of this.#spool.take(part)) {
        encoder.putBack(piece);
        if (encoder.buffered >= this.#setup.encoding.chunkBytes) await this.#append(part, false);
      }
      encoder.putBack(newest);
      part.spooled = 0;
    }
    return this.#append(part, last);
  }

  async #append(part: Part, last: boolean): Promise<OpenFile> {
    const { disk, folder } = this.#setup;
    const content = await (part.encoder as Encoder).take(last);
    if (!part.file) {
      part.file = await usable(folder, disk.create(`${folder}/${segmentName(part.name, part.segments)}`));
      this.#openFiles++;
    }
    part.written += content.length;
    if (content.length > 0) await part.file.append(content);
    return part.file;
  }

  /** Ends the part's segment, and the part too if that segment is its first and could not be joined with others. */
  #pause(part: Part): Promise<void> {
    return part.segments === 0 && hasLargeSegment(part) ? this.#close(part) : this.#endSegment(part);
  }

  async #endSegment(part: Part): Promise<void> {
    if (!part.encoder) return;
    const file = await this.#drain(part, true);
    part.revision ??= part.encoder.revision;
    part.encoder = undefined;
    part.file = undefined;
    part.segments++;
    part.durable = part.written;
    this.#openFiles--;
    await file.close(true);
  }

  async #close(part: Part): Promise<void> {
    await this.#endSegment(part);
    this.#unfinished.delete(part.subfolder);
    this.#closed.push(part);
  }
}

function hasLargeSegment(part: Part): boolean {
  return sizeOf(part) - part.durable > JOINABLE_BYTES;
}

function sizeOf({ written, spooled, encoder }: Part): number {
  return written + spooled + (encoder?.buffered ?? 0);
}
