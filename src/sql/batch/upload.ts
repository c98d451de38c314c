// Makes one object of a local file. S3 shows it only with the last request, so it appears whole or not at all.
import { open } from "node:fs/promises";
import { ignore } from "../../base/deferred.ts";
import { MillraceError } from "../../base/errors.ts";
import { inLanes } from "../../base/lanes.ts";
import { readAt } from "../../formats/bytes.ts";
import { sharedS3Client, type UploadedPart } from "../../storage/s3-client.ts";
import { type Sending, withDeadline } from "../../storage/s3-deadline.ts";
import { s3Failure } from "../../storage/s3-errors.ts";
import { parseS3Location } from "../../storage/s3-location.ts";
import { S3_LIMITS, s3Options } from "../../storage/s3-options.ts";
import type { Surroundings } from "./files/file-tables.ts";

const PARTS_AT_ONCE = 4;
/** S3's limit. */
const MOST_PARTS = 10_000;

/** Nothing appears if `beforeCommit` rejects. Once it has resolved, a cancellation comes too late. */
export async function upload(
  path: string,
  url: string,
  { settings, signal, scratch }: Surroundings,
  beforeCommit: () => Promise<void>,
): Promise<void> {
  const location = parseS3Location(url);
  const options = s3Options(settings);
  const client = await sharedS3Client(options, S3_LIMITS, url);
  const target = { Bucket: location.bucket, Key: location.key };
  const request = <T>(send: (sending: Sending) => Promise<T>, stop?: AbortSignal): Promise<T> =>
    withDeadline(S3_LIMITS.requestTimeoutMs, send, stop).catch((error: unknown) => {
      stop?.throwIfAborted();
      throw s3Failure("write", location, error, options);
    });
  const commit = async (send: (sending: Sending) => Promise<unknown>): Promise<void> => {
    await beforeCommit();
    await request(send).catch((error: MillraceError) => {
      if (error.code !== "STORAGE_UNAVAILABLE") throw error;
      const fix = `${error.fix} The answer may have been lost: look for that object before you insert again.`;
      throw new MillraceError(error.code, { message: error.message, fix });
    });
  };

  const file = await open(path);
  try {
    const { size } = await file.stat();
    scratch.reserve(size);
    const partBytes = Math.max(S3_LIMITS.partBytes, Math.ceil(size / MOST_PARTS));
    const reader = {
      read: async (bytes: Buffer, index: number, length: number, position: number): Promise<number> =>
        (await file.read(bytes, index, length, position)).bytesRead,
    };
    const part = (index: number): Promise<Buffer> =>
      readAt(reader, index * partBytes, Math.min(partBytes, size - index * partBytes));
    if (size <= partBytes) {
      const Body = await part(0);
      return await commit((sending) => client.putObject({ ...target, Body }, sending));
    }
    const { UploadId } = await request((sending) => client.createMultipartUpload(target, sending));
    const begun = { ...target, UploadId };
    const Parts: UploadedPart[] = [];
    try {
      await inLanes([...Array(Math.ceil(size / partBytes)).keys()], PARTS_AT_ONCE, async (index) => {
        const input = { ...begun, PartNumber: index + 1, Body: await part(index) };
        const { ETag } = await request((sending) => client.uploadPart(input, sending), signal);
        Parts[index] = { PartNumber: input.PartNumber, ETag };
      });
      await commit((sending) => client.completeMultipartUpload({ ...begun, MultipartUpload: { Parts } }, sending));
    } catch (error) {
      await request((sending) => client.abortMultipartUpload(begun, sending)).catch(ignore);
      throw error;
    }
  } finally {
    await file.close();
  }
}
