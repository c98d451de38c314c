// Loads the AWS SDK, which is optional, and sets up its client.
import { createRequire } from "node:module";
import type { Readable } from "node:stream";
import { ignore } from "../base/deferred.ts";
import { MillraceError } from "../base/errors.ts";
import type { Sending } from "./s3-deadline.ts";
import { addMiddleware, type MiddlewareStack } from "./s3-middleware.ts";
import type { S3Limits, S3Options } from "./s3-options.ts";
import { followRegions, type Sender } from "./s3-regions.ts";

const SDK = "@aws-sdk/client-s3";
/** Later releases drop Node 20. */
const SDK_VERSION = "3.1194";

type Call<Input, Output = unknown> = (input: { Bucket: string } & Input, sending: Sending) => Promise<Output>;
type Upload = { Key: string; UploadId: string | undefined };
export type UploadedPart = { PartNumber: number; ETag: string | undefined };
export type ListedObject = { Key: string; Size: number; ETag: string };

/** What we use of the SDK's `S3`. Spelled out, so that Millrace compiles without its optional peer. */
export interface S3Client {
  headObject: Call<{ Key: string }, { ContentLength: number; ETag: string }>;
  getObject: Call<{ Key: string; Range?: string; IfMatch?: string }, { Body: Readable }>;
  putObject: Call<{ Key: string; Body: Uint8Array }>;
  copyObject: Call<{ Key: string; CopySource: string }>;
  createMultipartUpload: Call<{ Key: string }, { UploadId?: string }>;
  uploadPart: Call<Upload & { PartNumber: number; Body: Uint8Array }, { ETag?: string }>;
  completeMultipartUpload: Call<Upload & { MultipartUpload: { Parts: UploadedPart[] } }>;
  abortMultipartUpload: Call<Upload>;
  listObjectsV2: Call<
    { Prefix: string; Delimiter?: string; ContinuationToken?: string },
    { Contents?: ListedObject[]; NextContinuationToken?: string }
  >;
  deleteObject: Call<{ Key: string }>;
  deleteObjects: Call<
    { Delete: { Objects: { Key: string }[]; Quiet: boolean } },
    { Errors?: { Key?: string; Code?: string; Message?: string }[] }
  >;
}

type SdkClient = S3Client & Sender & { middlewareStack: MiddlewareStack };

const shared = new Map<string, Promise<S3Client>>();

/** Finds the SDK without paying for loading it. */
export function assertSdkInstalled(location: string): void {
  try {
    createRequire(import.meta.url).resolve(SDK);
  } catch (cause) {
    throw new MillraceError("PACKAGE_NOT_FOUND", {
      message: `${location} needs the package ${SDK}, which is not installed.`,
      fix: `Run \`npm install ${SDK}@${SDK_VERSION}\` where Millrace is installed, on every machine.`,
      cause,
    });
  }
}

/** One client for each set of options, so that a worker keeps its connections from one file to the next. */
export function sharedS3Client(options: S3Options, limits: S3Limits, location: string): Promise<S3Client> {
  const id = JSON.stringify([options, limits]);
  let client = shared.get(id);
  if (!client) {
    client = openS3Client(options, limits, location);
    shared.set(id, client);
    client.catch(() => shared.delete(id));
  }
  return client;
}

export async function openS3Client(options: S3Options, limits: S3Limits, location: string): Promise<S3Client> {
  assertSdkInstalled(location);
  // The SDK's notice about Node 20 and its other warnings would land amid our log lines.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { S3 }: { S3: new (config: object) => SdkClient } = await import(SDK);
  const openIn = (region: string): SdkClient => {
    const client = new S3(sdkConfig({ ...options, region }, limits));
    addMiddleware(client.middlewareStack);
    return client;
  };
  const home = openIn(options.region);
  followRegions(home, options.region, openIn);
  return home;
}

function sdkConfig(options: S3Options, limits: S3Limits): object {
  const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
  return {
    ...options,
    // The credentials are copied, since the SDK writes into them.
    credentials: options.credentials && { ...options.credentials },
    logger,
    // AWS_DEFAULTS_MODE=auto would ask the instance metadata service, even with explicit keys.
    defaultsMode: "standard",
    maxAttempts: limits.maxAttempts,
    // Many servers other than Amazon's refuse the optional checksums.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: {
      logger,
      connectionTimeout: limits.attemptTimeoutMs,
      requestTimeout: limits.attemptTimeoutMs,
      // Without this, the timeout only warns.
      throwOnRequestTimeout: true,
    },
  };
}
