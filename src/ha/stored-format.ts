// Encodes and decodes what is stored for high availability, with its version.
import { MillraceError } from "../base/errors.ts";

/** The version of what is stored for high availability, unless it names its own. docs/formats.md describes it. */
const HA_FORMAT = 1;

export interface DecodeOptions {
  /** The latest format that the caller can read. */
  newest?: number;
  /** The error for damage, where the usual remedy does not apply. */
  damaged?(): MillraceError;
}

export function encodeStored(value: object, format = HA_FORMAT): string {
  return JSON.stringify({ format, ...value });
}

/** Decodes a stored object. `isValid` looks at the fields that the caller relies on. */
export function decodeStored<T>(
  place: string,
  text: string,
  isValid: (value: T) => boolean,
  { newest = HA_FORMAT, damaged }: DecodeOptions = {},
): T {
  let format: unknown;
  try {
    const { format: stored, ...value } = JSON.parse(text);
    format = stored;
    if (Number.isInteger(stored) && stored >= 1 && stored <= newest && isValid(value)) return value;
  } catch {
    // The text is not JSON, or too damaged to look at: reported below.
  }
  if (typeof format === "number" && format > newest) {
    throw new MillraceError("FORMAT_TOO_NEW", {
      message: `${place} has format ${format}, but this release reads formats up to ${newest}.`,
      fix: "Use the release of Millrace that wrote it, or a later one.",
    });
  }
  throw damaged?.() ?? unreadable(place, "it is damaged");
}

export function unreadable(place: string, cause: string): MillraceError {
  return new MillraceError("HA_DATA_DAMAGED", {
    message: `Cannot read ${place}: ${cause}.`,
    fix: "Submit the job again. Check that nothing else changes the backend or high-availability.storageDir.",
  });
}
