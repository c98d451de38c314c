// One file of the log of entries. Its name is `LOG/SEQUENCE-EPOCH-HASH`, so a name never comes to mean other bytes.
import type { Entry } from "../backend.ts";
import { decodeStored, encodeStored } from "../stored-format.ts";
import { hashOf } from "../stores/blob-store.ts";
import { damagedLog } from "./errors.ts";

const NAME = /^[\w-]+\/[1-9]\d*-\d+-[0-9a-f]{32}$/;
const HASH_DIGITS = 32;

export interface LogFile {
  /** The file before this one. A snapshot has none, and holds every entry. */
  parent?: string;
  /** The sequence of the snapshot that this file builds on, or is. */
  snapshot: number;
  /** Epochs whose locks go, ahead of the other changes. */
  released: number[];
  entries: Entry[];
  deleted: string[];
}

/** The parts of a file's name that its writer chooses. The epoch tells an operator which of two rivals is the later. */
export interface LogPosition {
  log: string;
  sequence: number;
  epoch: number;
}

export function isLogFileName(name: unknown): boolean {
  return typeof name === "string" && NAME.test(name);
}

export function logOf(name: string): string {
  return name.split("/")[0];
}

/** Also reads the name of a partial file, which a write that was cut short has left. */
export function sequenceOf(name: string): number {
  return Number.parseInt(name.split("/")[1], 10);
}

export function encodeLogFile({ log, sequence, epoch }: LogPosition, file: LogFile): { name: string; text: string } {
  const text = encodeStored(file);
  return { name: `${log}/${sequence}-${epoch}-${hashOf(text).slice(0, HASH_DIGITS)}`, text };
}

export function decodeLogFile(folder: string, name: string, text: string): LogFile {
  const location = `${folder}/${name}`;
  if (!name.endsWith(hashOf(text).slice(0, HASH_DIGITS))) throw damagedLog(location, "its checksum is wrong");
  return decodeStored<LogFile>(
    location,
    text,
    ({ parent, snapshot, released, entries, deleted }) =>
      Number.isInteger(snapshot) &&
      (parent === undefined || (isLogFileName(parent) && sequenceOf(parent) === sequenceOf(name) - 1)) &&
      [released, entries, deleted].every(Array.isArray),
    { damaged: () => damagedLog(location, "it is damaged") },
  );
}
