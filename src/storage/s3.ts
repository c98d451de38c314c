// Storage on S3.
import { addAbortSignal, type Readable } from "node:stream";
import { ignore } from "../base/deferred.ts";
import { codeOf, isMillraceError } from "../base/errors.ts";
import { inLanes } from "../base/lanes.ts";
import { openS3Client, type S3Client, type UploadedPart } from "./s3-client.ts";
import { type Sending, withDeadline } from "./s3-deadline.ts";
import { s3Failure, statusOf } from "./s3-errors.ts";
import { formatS3Location, parseS3Location } from "./s3-location.ts";
import { S3_LIMITS, type S3Limits, type S3Options } from "./s3-options.ts";
import type { Storage } from "./storage.ts";

const PARTS_AT_ONCE = 4;
const DELETIONS_AT_ONCE = 16;
/** How servers refuse DeleteObjects as such, or the checksums that come with it. */
const BATCH_REFUSALS = [400, 405, 501];

type Target = { Bucket: string; Key: string };

/** Objects in S3, or in a server that speaks its protocol. Locations are `s3://bucket/key`. */
export class S3Storage implements Storage {
  readonly #options: S3Options;
  readonly #limits: S3Limits;
  readonly #open: typeof openS3Client;
  #client: Promise<S3Client> | undefined;

  constructor(options: S3Options, limits: Partial<S3Limits> = {}, open: typeof openS3Client = openS3Client) {
    this.#options = options;
    this.#limits = { ...S3_LIMITS, ...limits };
    this.#open = open;
  }

  read(location: string): Promise<Uint8Array | undefined> {
    return this.#perform("read", location, async (client, target) => {
      for (let attempt = 1; ; attempt++) {
        try {
          const { Body } = await this.#bounded((options) => client.getObject(target, options));
          const bytes = await this.#collect(Body).catch((error) => {
            // The SDK's retries end once the headers have arrived.
            if (codeOf(error) !== "ECONNRESET" || attempt >= this.#limits.maxAttempts) throw error;
          });
          if (bytes) return bytes;
        } catch (error) {
          // The error is told by name, since a missing bucket is a 404 as well.
          if (error instanceof Error && error.name === "NoSuchKey") return undefined;
          throw error;
        }
      }
    });
  }

  write(location: string, bytes: Uint8Array): Promise<void> {
    return this.#perform("write", location, async (client, target) => {
      if (bytes.length > this.#limits.partBytes) await this.#writeInParts(client, target, bytes);
      else await this.#bounded((options) => client.putObject({ ...target, Body: bytes }, options));
    });
  }

  list(folder: string, deep = false): Promise<string[]> {
    return this.#perform("list", folder, async (client, target) => {
      const names: string[] = [];
      for await (const keys of this.#pages(client, target, deep ? undefined : "/")) {
        names.push(...keys.map((key) => key.slice(prefixOf(target).length)));
      }
      // Consoles mark a folder with an empty object of the folder's own name.
      return names.filter(Boolean);
    });
  }

  remove(location: string): Promise<void> {
    return this.#perform("remove", location, async (client, target) => {
      await this.#bounded((options) => client.deleteObject(target, options));
    });
  }

  /** Decides by a listing, since the answer to HEAD does not tell a missing key from a missing bucket. */
  exists(location: string): Promise<boolean> {
    return this.#perform("find", location, async (client, { Bucket, Key }) => {
      const { Contents = [] } = await this.#bounded((options) =>
        client.listObjectsV2({ Bucket, Prefix: Key }, options),
      );
      return Contents.some((object) => object.Key === Key);
    });
  }

  /** Copies an object within one bucket. False if `from` does not exist. */
  copy(from: string, to: string): Promise<boolean> {
    const { bucket, key } = parseS3Location(from);
    const CopySource = [bucket, ...key.split("/")].map(encodeURIComponent).join("/");
    return this.#perform("write", to, (client, target) =>
      this.#bounded((options) => client.copyObject({ ...target, CopySource }, options)).then(
        () => true,
        (error: Error) => (error.name === "NoSuchKey" ? false : Promise.reject(error)),
      ),
    );
  }

  removeFolder(folder: string): Promise<void> {
    return this.#perform("remove", folder, async (client, target) => {
      // A page has at most 1,000 keys, which is also the most that one request may delete.
      for await (const keys of this.#pages(client, target)) {
        if (keys.length === 0) continue;
        const { Bucket } = target;
        await this.#removeBatch(client, Bucket, keys).catch((error: unknown) => {
          if (!BATCH_REFUSALS.includes(statusOf(error) ?? 0)) throw error;
          return inLanes(keys, DELETIONS_AT_ONCE, (Key) =>
            this.#bounded((options) => client.deleteObject({ Bucket, Key }, options)),
          );
        });
      }
    });
  }

  async #removeBatch(client: S3Client, Bucket: string, keys: string[]): Promise<void> {
    const batch = { Bucket, Delete: { Objects: keys.map((Key) => ({ Key })), Quiet: true } };
    const { Errors = [] } = await this.#bounded((options) => client.deleteObjects(batch, options));
    const refused = Errors.filter(({ Code }) => Code !== "NoSuchKey");
    if (refused.length === 0) return;
    const [{ Key, Code = "Error", Message }] = refused;
    const message = `${Message} (${Key}; ${refused.length} of ${keys.length} keys remain)`;
    throw Object.assign(new Error(message), { name: Code });
  }

  async #perform<T>(action: string, text: string, work: (client: S3Client, target: Target) => Promise<T>): Promise<T> {
    const location = parseS3Location(text);
    try {
      this.#client ??= this.#open(this.#options, this.#limits, formatS3Location(location)).catch((error) => {
        this.#client = undefined;
        throw error;
      });
      return await work(await this.#client, { Bucket: location.bucket, Key: location.key });
    } catch (error) {
      throw isMillraceError(error) ? error : s3Failure(action, location, error, this.#options);
    }
  }

  // Not lib-storage's `Upload`, which offers no deadline for each of its requests.
  async #writeInParts(client: S3Client, target: Target, bytes: Uint8Array): Promise<void> {
    const { partBytes } = this.#limits;
    const { UploadId } = await this.#bounded((options) => client.createMultipartUpload(target, options));
    const upload = { ...target, UploadId };
    const count = Math.ceil(bytes.length / partBytes);
    const Parts: UploadedPart[] = [];
    let next = 0;
    const lanes = Array.from({ length: PARTS_AT_ONCE }, async () => {
      while (next < count) {
        const index = next++;
        const Body = bytes.subarray(index * partBytes, (index + 1) * partBytes);
        const part = { ...upload, PartNumber: index + 1, Body };
        const { ETag } = await this.#bounded((options) => client.uploadPart(part, options));
        Parts[index] = { PartNumber: part.PartNumber, ETag };
      }
    });
    try {
      await Promise.all(lanes);
      const whole = { ...upload, MultipartUpload: { Parts } };
      await this.#bounded((options) => client.completeMultipartUpload(whole, options));
    } catch (error) {
      // A part that is still under way could outlive the abort, and be stored and billed unseen.
      next = count;
      await Promise.allSettled(lanes);
      await this.#bounded((options) => client.abortMultipartUpload(upload, options)).catch(ignore);
      throw error;
    }
  }

  async *#pages(client: S3Client, folder: Target, Delimiter?: string): AsyncGenerator<string[]> {
    let ContinuationToken: string | undefined;
    do {
      const query = { Bucket: folder.Bucket, Prefix: prefixOf(folder), Delimiter, ContinuationToken };
      const page = await this.#bounded((options) => client.listObjectsV2(query, options));
      yield (page.Contents ?? []).map(({ Key }) => Key);
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  /** Each part's worth of bytes earns more time, so a large file can finish but a trickle cannot go on forever. */
  #collect(body: Readable): Promise<Uint8Array> {
    return this.#bounded(async ({ abortSignal }, extend) => {
      const chunks: Buffer[] = [];
      let freshBytes = 0;
      for await (const chunk of addAbortSignal(abortSignal, body)) {
        chunks.push(chunk);
        freshBytes += chunk.length;
        if (freshBytes < this.#limits.partBytes) continue;
        freshBytes = 0;
        extend();
      }
      return Buffer.concat(chunks);
    });
  }

  #bounded<T>(work: (sending: Sending, extend: () => void) => Promise<T>): Promise<T> {
    return withDeadline(this.#limits.requestTimeoutMs, work);
  }
}

/** The slash keeps `job-1` from matching `job-10`. */
function prefixOf({ Key }: Target): string {
  return Key ? `${Key}/` : "";
}
