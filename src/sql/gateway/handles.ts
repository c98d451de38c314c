import { createHash } from "node:crypto";
import type { Random } from "../../base/random.ts";

// A session's handle looks like a UUID: 22 random hex digits, 6 that stand for the term, and 4 of a checksum. So a new
// leader can tell a session of its predecessor from one that has expired or never was, with nothing stored.

export function newSessionHandle(random: Random, termId: string): string {
  const body = digest(random.id()).slice(0, 22) + termId.slice(0, 6);
  return asUuid(body + digest(body).slice(0, 4));
}

export function isOfEarlierTerm(handle: string, termId: string): boolean {
  const digits = handle.replaceAll("-", "");
  return digits.slice(28) === digest(digits.slice(0, 28)).slice(0, 4) && digits.slice(22, 28) !== termId.slice(0, 6);
}

export function asUuid(digits: string): string {
  return digits.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}
