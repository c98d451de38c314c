import type { Readable } from "../../formats/bytes.ts";

/** A file as a listing shows it. */
export interface Listed {
  /** Absolute, or an `s3://` URL. */
  path: string;
  /** The name to show in messages. */
  name: string;
  size: number;
  /** Changes whenever the file is written. */
  version: string;
}

/** What a watcher needs to know a file again. */
export interface Seen extends Listed {
  /** The inode and its time of birth, which a rename keeps. An object has none. */
  identity?: string;
  writtenMs: number;
  /** When the file was last written or renamed, by the store's clock. */
  arrivedMs: number;
}

/** One look at a watched path. */
export interface Scan {
  inside: Seen[];
  /** The files that were asked for among those that the path leaves out. */
  beside: Seen[];
  /** The identity of each folder that was looked at and exists. S3 has none. */
  folders: Map<string, string>;
  /** The folders in those. */
  subfolders: string[];
}

/** Given the paths inside, it tells which of those beside them are wanted. */
export type PickBeside = (inside: string[]) => (path: string) => boolean;

export interface Handle extends Readable {
  close(): Promise<void>;
}

/** Where files are kept. */
export interface Store {
  /** Sorted by path. For a watcher, finding nothing is no error, and neither is a file that vanishes meanwhile. */
  list(input: string, watching: boolean): Promise<Seen[]>;
  /** Also looks beside the files that it finds, and into `folders`. A missing folder has no files. */
  scan(input: string, folders: string[], pick: PickBeside): Promise<Scan>;
  /** Refuses a file that has taken the place of one with an identity. */
  open(file: Listed & Pick<Seen, "identity">): Promise<Handle>;
  /** The file as it is now. Undefined if it is gone. */
  look(file: Listed): Promise<Seen | undefined>;
}

/** A file without what only a watcher needs, so that checkpoints do not keep it for every split. */
export function asListed({ path, name, size, version }: Listed): Listed {
  return { path, name, size, version };
}
