// Reads and prints `s3://` locations.
import { badOption, type MillraceError } from "../base/errors.ts";

// Flink's s3a:// and s3p:// choose between its two S3 plug-ins. Both name the same objects.
const SCHEME = /^s3[ap]?:/i;
const BUCKET = /^(?!.*\.\.)(?!\d+\.\d+\.\d+\.\d+$)[a-z\d][a-z\d.-]{1,61}[a-z\d]$/;

export interface S3Location {
  bucket: string;
  /** The object's key, without leading, trailing or doubled slashes. Empty for the bucket itself. */
  key: string;
}

export function isS3Location(text: string): boolean {
  return SCHEME.test(text);
}

export function parseS3Location(text: string, what = "The location"): S3Location {
  const [, bucket = "", path = ""] = /^\/\/([^/]*)(.*)$/s.exec(text.replace(SCHEME, "")) ?? [];
  if (!BUCKET.test(bucket)) {
    // The location is not quoted, since what precedes the @ may be a secret key.
    if (text.includes("@")) {
      throw badLocation(`${what} does not start with a bucket's name.`, "Keys go in s3.access-key and s3.secret-key.");
    }
    throw badLocation(
      `${what} is ${text}, ${bucket ? `but "${bucket}" is not a valid bucket name` : "which names no bucket"}.`,
      "A bucket's name has 3 to 63 lower-case letters, digits, dots and hyphens. The server goes in s3.endpoint.",
    );
  }
  const segments = path.split("/").filter(Boolean);
  if (segments.some((segment) => segment === "." || segment === "..")) {
    throw badLocation(`${what} is ${text}, but S3 does not resolve "." or "..".`, "Spell the folder out.");
  }
  return { bucket, key: segments.join("/") };
}

export function formatS3Location({ bucket, key }: S3Location): string {
  return key ? `s3://${bucket}/${key}` : `s3://${bucket}`;
}

function badLocation(message: string, advice: string): MillraceError {
  return badOption(message, `Give s3://bucket/folder. ${advice}`);
}
