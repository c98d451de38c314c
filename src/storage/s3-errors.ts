// Words the failures of requests to S3.
import { MillraceError, messageOf } from "../base/errors.ts";
import { formatS3Location, type S3Location } from "./s3-location.ts";
import type { S3Options } from "./s3-options.ts";
import { regionNamedBy } from "./s3-regions.ts";

const DENIALS = new Set([
  "AccessDenied",
  "CredentialsProviderError",
  "ExpiredToken",
  "InvalidAccessKeyId",
  "InvalidToken",
  "SignatureDoesNotMatch",
]);

/** The SDK's error is not kept as the cause: its fields can hold the signed request and a session token. */
export function s3Failure(action: string, location: S3Location, error: unknown, options: S3Options): MillraceError {
  const name = error instanceof Error ? error.name : "Error";
  const status = statusOf(error);
  const failed = `Cannot ${action} ${formatS3Location(location)} at ${options.endpoint ?? "Amazon S3"}`;
  const signedForAnother = name === "AuthorizationHeaderMalformed" && /region/i.test(messageOf(error));
  if (status === 301 || status === 308 || signedForAnother) {
    const region = regionNamedBy(error);
    return new MillraceError("STORAGE_WRONG_REGION", {
      message: `${failed}: the bucket is in ${region ? `the region ${region}` : "another region"}, or behind another endpoint (HTTP ${status}).`,
      fix: `Set s3.region to the region of the bucket "${location.bucket}", and s3.endpoint, if it is set, to that region's.`,
    });
  }
  const secret = options.credentials?.secretAccessKey;
  // The SDK has no words for an answer without a body.
  const said =
    messageOf(error) === "UnknownError"
      ? `the server answered with HTTP ${status}`
      : `${name === "Error" ? "" : `${name}: `}${messageOf(error).replace(/\.$/, "")}`;
  const cause = secret ? said.replaceAll(secret, "***") : said;
  const { code, fix } = diagnose(name, status, location.bucket);
  return new MillraceError(code, {
    message: `${failed}: ${cause}.`,
    fix,
    // Keys and buckets too are repaired outside the job, which should still be there afterwards.
    retry: "always",
  });
}

export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | undefined)?.$metadata?.httpStatusCode;
}

function diagnose(name: string, status: number | undefined, bucket: string): { code: string; fix: string } {
  if (name === "NoSuchBucket") {
    return { code: "STORAGE_BUCKET_MISSING", fix: `Create the bucket "${bucket}", or check its name and s3.endpoint.` };
  }
  if (status === 302 || status === 307) {
    return {
      code: "STORAGE_UNAVAILABLE",
      fix: `Set s3.region to the region of the bucket "${bucket}", and check s3.endpoint.`,
    };
  }
  if (name === "RequestTimeTooSkewed") return { code: "STORAGE_UNAVAILABLE", fix: "Correct this machine's clock." };
  if (DENIALS.has(name) || status === 401 || status === 403) {
    return {
      code: "STORAGE_DENIED",
      fix: `Check s3.access-key and s3.secret-key, or the role in use. It must be allowed to list "${bucket}" and to get, put and delete its objects.`,
    };
  }
  return { code: "STORAGE_UNAVAILABLE", fix: "Check s3.endpoint, and that the server is reachable and not full." };
}
