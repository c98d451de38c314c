// One subtask's unfinished files. There may be thousands, so few are open: the records of the others wait in memory,
// and in a spool when that is full, until their file is closed and written in one go.
import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { inLanes, isS3Location, type SinkContext, type SinkWriter } from "../kit/index.ts";
import { type Disk, FILES_AT_ONCE, type OpenFile, usable } from "./disk.ts";
import type { Encoder, Encoding } from "./encoders.ts";
import type { Rolling } from "./options.ts";
import { partName, pendingName } from "./part-names.ts";
import { Spool } from "./spool.ts";

/** Each unfinished file costs about a kilobyte while it waits. With more, the oldest is closed early. */
const MAX_UNFINISHED_FILES = 50_000;
const MAX_OPEN_FILES = 16;
/** Files for S3 are in memory until they are closed. */
const MAX_OPEN_FILES_ON_S3 = 4;
const MEMORY_BYTES = 32 * 1024 * 1024;
/** Larger files are closed one at a time, which bounds the memory that closing takes. */
const SMALL_FILE_BYTES = 1024 * 1024;

/** The folder is absolute, so that parts are committed in place even if changed code names another. */
export interface PendingParts {
  folder: string;
  /** The parts' names, each with its subfolder. */
  parts: string[];
}

interface Part {
  subfolder: string;
  name: string;
  encoder: Encoder;
  openedMs: number;
  written: number;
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
  partitionOf: ((record: unknown) => string) | undefined;
  /** What the records of all files may take before they go to the spool. */
  memoryBytes?: number;
}

export class PartWriter implements SinkWriter<unknown, PendingParts> {
  readonly #setup: PartWriterSetup;
  readonly #maxOpenFiles: number;
  readonly #spool: Spool<Part>;
  /** The unfinished files by subfolder, oldest first. */
  readonly #unfinished = new Map<string, Part>();
  readonly #closed: string[] = [];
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
    const { rolling, encoding, context, memoryBytes = MEMORY_BYTES } = this.#setup;
    const nowMs = performance.now();
    for (const part of this.#unfinished.values()) {
      if (nowMs - part.openedMs < rolling.maxAgeMs) break;
      await this.#close(part);
    }
    for (const [subfolder, own] of this.#divide(records)) {
      if (!this.#unfinished.has(subfolder)) {
        if (this.#unfinished.size === MAX_UNFINISHED_FILES)
          await this.#close(this.#unfinished.values().next().value as Part);
        const [name, encoder] = [partName(context, this.#sequence++, encoding.extension), encoding.newFile()];
        this.#unfinished.set(subfolder, { subfolder, name, encoder, openedMs: nowMs, written: 0, spooled: 0 });
      }
      const part = this.#unfinished.get(subfolder) as Part;
      this.#memoryBytes -= part.encoder.memoryBytes;
      part.encoder.add(own);
      this.#memoryBytes += part.encoder.memoryBytes;
      const mayBeOpen = part.file !== undefined || this.#openFiles < this.#maxOpenFiles;
      if (sizeOf(part) >= rolling.maxBytes) await this.#close(part);
      else if (mayBeOpen && part.spooled + part.encoder.buffered >= encoding.chunkBytes) await this.#drain(part, false);
    }
    if (this.#memoryBytes > memoryBytes) this.#freeMemory();
  }

  async flush(): Promise<PendingParts | undefined> {
    const parts = [...this.#unfinished.values()];
    const isSmall = (part: Part): boolean => sizeOf(part) <= SMALL_FILE_BYTES;
    const [small, large] = [parts.filter(isSmall), parts.filter((part) => !isSmall(part))];
    for (const part of large) await this.#close(part);
    await inLanes(small, FILES_AT_ONCE, (part) => this.#close(part));
    return this.#closed.length > 0 ? { folder: this.#setup.folder, parts: this.#closed.splice(0) } : undefined;
  }

  async close(): Promise<void> {
    const { disk, folder } = this.#setup;
    this.#spool.close();
    const begun = [...this.#unfinished.values()].filter(({ file }) => file);
    for (const { file } of begun) await file?.close(false);
    await inLanes([...this.#closed, ...begun.map((part) => part.name)], FILES_AT_ONCE, (name) =>
      disk.remove(`${folder}/${pendingName(name)}`),
    );
  }

  #divide(records: unknown[]): Map<string, unknown[]> {
    const { partitionOf } = this.#setup;
    const divided = new Map<string, unknown[]>();
    if (!partitionOf) return divided.set("", records);
    for (const record of records) {
      const subfolder = partitionOf(record);
      if (!divided.get(subfolder)?.push(record)) divided.set(subfolder, [record]);
    }
    return divided;
  }

  #freeMemory(): void {
    this.#spool.compact();
    for (const part of this.#unfinished.values()) {
      if (part.encoder.memoryBytes === 0) continue;
      part.spooled += part.encoder.buffered;
      this.#spool.put(part, part.encoder.setAside());
    }
    this.#memoryBytes = 0;
  }

  /** Moves the part's records to its file: those in the spool, then the newer ones in memory. */
  async #drain(part: Part, last: boolean): Promise<OpenFile> {
    const { encoder } = part;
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
    const content = await part.encoder.take(last);
    if (!part.file) {
      part.file = await usable(folder, disk.create(`${folder}/${pendingName(part.name)}`));
      this.#openFiles++;
    }
    part.written += content.length;
    if (content.length > 0) await part.file.append(content);
    return part.file;
  }

  async #close(part: Part): Promise<void> {
    const file = await this.#drain(part, true);
    this.#unfinished.delete(part.subfolder);
    this.#closed.push(part.subfolder + part.name);
    this.#openFiles--;
    await file.close(true);
  }
}

function sizeOf({ written, spooled, encoder }: Part): number {
  return written + spooled + encoder.buffered;
}
