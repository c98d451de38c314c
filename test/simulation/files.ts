import { dirname } from "node:path";
import type { Disk } from "../../src/connectors/file-sink/disk.ts";
import { MemoryStorage } from "../../src/storage/memory.ts";
import { type Storage, storageFailure } from "../../src/storage/storage.ts";
import type { SimProcess } from "./kernel.ts";
import type { Service } from "./service.ts";

export interface SimFile {
  text: string;
  createdAtMs: number;
}

/** The checkpoints' storage and the sinks' file system, behind one unreliable service. */
export class Files {
  readonly storage = new MemoryStorage();
  readonly disk = new Map<string, SimFile>();
  /** When each folder of the disk was last listed. */
  readonly listedAtMs = new Map<string, number>();
  onRename: (to: string, file: SimFile, replaced: SimFile | undefined) => void = () => {};
  /** While it is set, a commit never answers. */
  commitsHang = false;
  readonly #service: Service;

  constructor(service: Service) {
    this.#service = service;
  }

  storageOf(process: SimProcess): Storage {
    const call = <T>(writes: boolean, location: string, work: () => Promise<T>) =>
      this.#service.call(process, { writes, failure: (cause) => storageFailure("reach", location, cause) }, work);
    const { storage } = this;
    return {
      read: (location) => call(false, location, () => storage.read(location)),
      write: (location, bytes) => call(true, location, () => storage.write(location, bytes)),
      list: (folder) => call(false, folder, () => storage.list(folder)),
      remove: (location) => call(true, location, () => storage.remove(location)),
      removeFolder: (folder) => call(true, folder, () => storage.removeFolder(folder)),
    };
  }

  diskOf(process: SimProcess): Disk {
    const failure = (cause: string) => Object.assign(new Error(cause), { code: "EIO" });
    const call = <T>(writes: boolean, work: () => T) => this.#service.call(process, { writes, failure }, work);
    const hang: typeof call = (writes, work) => {
      if (kernel.dice.chance(0.5)) call(writes, work).catch(() => {});
      return new Promise(() => {});
    };
    const { disk } = this;
    const { kernel } = process;
    return {
      async create(path) {
        const file = await call(true, () => disk.set(path, { text: "", createdAtMs: kernel.nowMs }).get(path));
        // As on a real disk, an open file can be written after its name has gone.
        const append = (text: string) =>
          call(true, () => {
            file.text += text;
          });
        return { append, close: () => call(false, () => {}) };
      },
      rename: (from, to) =>
        (this.commitsHang ? hang : call)(true, () => {
          const file = disk.get(from);
          if (!file) return false;
          this.onRename(to, file, disk.get(to));
          disk.set(to, file);
          return disk.delete(from);
        }),
      exists: (path) => call(false, () => disk.has(path)),
      read: (path) => call(false, () => (disk.has(path) ? Buffer.from(disk.get(path).text) : undefined)),
      list: (folder) =>
        call(false, () => {
          this.listedAtMs.set(folder, kernel.nowMs);
          return this.namesIn(folder);
        }),
      listPartitions: async () => [],
      remove: (path) => call(true, () => void disk.delete(path)),
    };
  }

  namesIn(folder: string): string[] {
    return [...this.disk.keys()]
      .filter((path) => path.startsWith(folder) && dirname(path) === folder)
      .map((path) => path.slice(folder.length + 1));
  }
}
