import { S3Storage, s3Options, sharedS3Client } from "../kit/index.ts";
import type { Disk } from "./disk.ts";

/** S3 has no rename, but a copy appears whole, and making it twice changes nothing. */
export function s3Disk(options: Readonly<Record<string, string>>): Disk {
  const storage = new S3Storage(s3Options(options), {}, sharedS3Client);
  return {
    async create(path) {
      const chunks: Uint8Array[] = [];
      return {
        append: async (content) => void chunks.push(typeof content === "string" ? Buffer.from(content) : content),
        close: async (durably) => (durably ? storage.write(path, Buffer.concat(chunks.splice(0))) : undefined),
      };
    },
    async rename(from, to) {
      if (!(await storage.copy(from, to))) return false;
      await storage.remove(from);
      return true;
    },
    exists: (path) => storage.exists(path),
    read: (path) => storage.read(path),
    list: (folder) => storage.list(folder),
    listPartitions: async (folder) =>
      (await storage.list(folder, true)).filter((name) => /^([^/]+=[^/]*\/)+[^/]+$/.test(name)),
    remove: (path) => storage.remove(path),
  };
}
