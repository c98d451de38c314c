// The options and limits of requests to S3.
import { badOption } from "../base/errors.ts";
import { Config, type Settings } from "../config/config.ts";

export interface S3Options {
  endpoint: string | undefined;
  region: string;
  forcePathStyle: boolean;
  /** The access keys. Undefined leaves the search to the SDK. */
  credentials: { accessKeyId: string; secretAccessKey: string } | undefined;
}

export interface S3Limits {
  /** The time limit for one try of a request, until its reply begins. */
  attemptTimeoutMs: number;
  /** The time limit for one request with all its tries, and for each `partBytes` of a reply's body. */
  requestTimeoutMs: number;
  maxAttempts: number;
  /** A larger file is uploaded in parts of this size. S3 requires at least 5 MiB. */
  partBytes: number;
}

export const S3_LIMITS: S3Limits = {
  attemptTimeoutMs: 20_000,
  requestTimeoutMs: 60_000,
  maxAttempts: 4,
  partBytes: 8 * 1024 * 1024,
};

export function s3Options(settings: Settings): S3Options {
  const config = Config.defaults.with(
    Object.fromEntries(Object.entries(settings).filter(([key]) => key.startsWith("s3."))),
  );
  const endpoint = config.get("s3.endpoint");
  const accessKeyId = config.get("s3.access-key");
  const secretAccessKey = config.get("s3.secret-key");
  if (!accessKeyId !== !secretAccessKey) {
    const [set, unset] = accessKeyId ? ["s3.access-key", "s3.secret-key"] : ["s3.secret-key", "s3.access-key"];
    throw badOption(
      `${set} is set, but ${unset} is not.`,
      "Set both, or neither to use the AWS SDK's usual sources of credentials.",
    );
  }
  return {
    endpoint,
    region: config.get("s3.region") ?? (process.env.AWS_REGION || "us-east-1"),
    forcePathStyle: config.get("s3.path.style.access") ?? endpoint !== undefined,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
  };
}
