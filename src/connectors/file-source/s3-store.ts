import {
  formatS3Location,
  type ListedObject,
  MillraceError,
  parseS3Location,
  S3_LIMITS,
  type S3Client,
  type S3Location,
  type Sending,
  type SourceContext,
  s3Failure,
  s3Options,
  sharedS3Client,
  statusOf,
  withDeadline,
} from "../kit/index.ts";
import { fileChanged } from "./errors.ts";
import { expandBraces, isGlob, keyMatches } from "./glob.ts";
import type { Handle, Listed, PickBeside, Scan, Seen, Store } from "./store.ts";

const FIRST_BLOCK_BYTES = 2 ** 17;

export interface S3Store extends Store {
  /** Just these bytes, of the version that was listed. */
  fetchRange(file: Listed, from: number, to: number): Promise<Buffer>;
}

export function s3Store({ options: settings, signal }: Pick<SourceContext, "options" | "signal">): S3Store {
  const options = s3Options(settings);

  /** `answers` gives the result for an HTTP status that is no failure to the caller. */
  async function request<T>(
    action: string,
    location: S3Location,
    send: (client: S3Client, sending: Sending) => Promise<T>,
    answers: Record<number, (() => T) | undefined> = {},
  ): Promise<T> {
    const client = await sharedS3Client(options, S3_LIMITS, formatS3Location(location));
    try {
      return await withDeadline(S3_LIMITS.requestTimeoutMs, (sending) => send(client, sending), signal);
    } catch (error) {
      signal.throwIfAborted();
      const answer = answers[statusOf(error) ?? 0];
      if (answer) return answer();
      throw s3Failure(action, location, error, options);
    }
  }

  function head(location: S3Location, onDenied?: () => undefined): Promise<Seen | undefined> {
    const { bucket, key } = location;
    const send = async (client: S3Client, sending: Sending): Promise<Seen | undefined> => {
      const { ContentLength, ETag } = await client.headObject({ Bucket: bucket, Key: key }, sending);
      return listed(bucket, { Key: key, Size: ContentLength, ETag });
    };
    return request("read", location, send, { 404: () => undefined, 403: onDenied });
  }

  async function* entries(location: S3Location, Prefix: string): AsyncGenerator<ListedObject> {
    let ContinuationToken: string | undefined;
    do {
      const input = { Bucket: location.bucket, Prefix, ContinuationToken };
      const page = await request("list", location, (client, sending) => client.listObjectsV2(input, sending));
      yield* page.Contents ?? [];
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async function list(input: string, watching: boolean): Promise<Seen[]> {
    const location = parseS3Location(input, "The path given to fileSource");
    const { key } = location;
    const glob = isGlob(key);
    // The answer to a HEAD has no body, so it is left to the listing to say what is denied or missing.
    let denied = false;
    const onDenied = (): undefined => {
      denied = true;
    };
    const exact = key !== "" && !input.endsWith("/") && (await head(location, onDenied));
    if (exact) return [exact];

    const { inside, others } = await below(location);
    const folderExists = key === "" || (!glob && others.length > 0);
    if (inside.length > 0 || folderExists || watching) return inside;
    if (denied && !glob) await head(location);
    throw new MillraceError("INPUT_NOT_FOUND", {
      message: `No object ${glob ? "matches" : "is at or below"} ${formatS3Location(location)}.`,
      fix: "Check the path given to fileSource, and s3.endpoint.",
    });
  }

  /** All objects under the prefixes of a folder or glob. Those that it stands for are sorted. */
  async function below(location: S3Location): Promise<{ inside: Seen[]; others: Seen[] }> {
    const { bucket, key } = location;
    const [inside, others] = [new Map<string, Seen>(), new Map<string, Seen>()];
    for (const pattern of expandBraces(key)) {
      const parts = pattern.split("/").filter(Boolean);
      const prefix = isGlob(key) || key === "" ? pattern.replace(/[*?[].*/s, "") : `${pattern}/`;
      for await (const entry of entries(location, prefix))
        (keyMatches(parts, entry.Key.split("/")) ? inside : others).set(entry.Key, listed(bucket, entry));
    }
    return {
      inside: [...inside.keys()].sort().map((at) => inside.get(at) as Seen),
      others: [...others].filter(([at]) => !inside.has(at)).map(([, file]) => file),
    };
  }

  async function scan(input: string, _folders: string[], pick: PickBeside): Promise<Scan> {
    const { inside, others } = await below(parseS3Location(input, "The path given to fileSource"));
    const wanted = pick(inside.map(({ path }) => path));
    return { inside, beside: others.filter(({ path }) => wanted(path)), folders: new Map(), subfolders: [] };
  }

  function fetchRange(file: Listed, from: number, to: number): Promise<Buffer> {
    const location = locationOf(file);
    const input = {
      Bucket: location.bucket,
      Key: location.key,
      Range: `bytes=${from}-${to - 1}`,
      IfMatch: file.version,
    };
    const send = async (client: S3Client, sending: Sending): Promise<Buffer> => {
      const { Body } = await client.getObject(input, sending);
      const bytes = Buffer.concat(await Body.toArray({ signal: sending.abortSignal }));
      if (bytes.length !== to - from) throw new Error(`asked for ${to - from} bytes, it sent ${bytes.length}`);
      return bytes;
    };
    const changed = (how: string) => (): never => {
      throw fileChanged(file.name, how);
    };
    return request("read", location, send, { 404: changed("has been deleted"), 412: changed("has been rewritten") });
  }

  /** Blocks grow while reads follow each other, so a look at a header costs little, and a scan few requests. */
  async function open(file: Listed): Promise<Handle> {
    let block: { start: number; bytes: Buffer } = { start: 0, bytes: Buffer.alloc(0) };
    return {
      async read(target, index, length, position) {
        const end = block.start + block.bytes.length;
        if (position < block.start || position >= end) {
          const ahead = Math.max(length, FIRST_BLOCK_BYTES, position === end ? block.bytes.length * 4 : 0);
          const to = Math.min(file.size, position + Math.min(ahead, S3_LIMITS.partBytes));
          block = { start: position, bytes: await fetchRange(file, position, to) };
        }
        return block.bytes.copy(target, index, position - block.start, position - block.start + length);
      },
      close: async () => {},
    };
  }

  return { list, scan, open, fetchRange, look: (file) => head(locationOf(file)) };
}

/** When a job starts, a missing bucket or permission is a mistake that no restart mends. Later it may be a passing one. */
export function withoutRetryOfMistakes(error: unknown): unknown {
  const { code, message, fix } = error as MillraceError;
  if (code === "STORAGE_BUCKET_MISSING") return new MillraceError(code, { message, fix });
  if (code !== "STORAGE_DENIED") return error;
  return new MillraceError(code, {
    message,
    fix: "Check s3.access-key and s3.secret-key, or the role in use. It must be allowed to list the bucket and to get its objects.",
  });
}

function listed(bucket: string, { Key, Size, ETag, LastModified }: ListedObject & { LastModified?: Date }): Seen {
  const path = formatS3Location({ bucket, key: Key });
  const writtenMs = LastModified?.getTime() ?? 0;
  return { path, name: path, size: Size, version: ETag, writtenMs, arrivedMs: writtenMs };
}

/** Not `parseS3Location`, which would tidy a key that has doubled slashes or dots. */
function locationOf({ path }: Listed): S3Location {
  const [bucket, ...parts] = path.slice("s3://".length).split("/");
  return { bucket, key: parts.join("/") };
}
