// Turns whatever a job has thrown into an error for its author.
import { codeOf, type ErrorData, isMillraceError, type MillraceError, messageOf, type Retry } from "../base/errors.ts";
import { show } from "../base/show.ts";
import { StepFailure, withoutKey } from "../runtime/step.ts";
import type { PlaceFinder, SourcePlace } from "./source-places.ts";

const SHOWN_FRAMES = 4;
const MAX_MESSAGE = 1_500;

/** From a source or a sink, these mean that something outside the job is down. */
const OUTAGE =
  /^(ECONN\w+|ETIMEDOUT|EPIPE|EHOST\w+|ENET\w+|EAI_AGAIN|ENOSPC|EDQUOT|EIO|ESTALE|UND_ERR_(SOCKET|\w+_TIMEOUT))$/;

/** Outside a step, these codes concern the job's code, its storage or its cluster, and quote no record. */
const OF_THE_SETUP = /^(GRAPH_MISMATCH|BAD_BUNDLE|FORMAT_TOO_NEW|STATE_UNCLAIMED|(PACKAGE|STORAGE|CHECKPOINT)_\w+)$/;

/** Types are not checked when a job runs, so this error is how a missing `keyBy` shows. */
const UNKEYED =
  /^TypeError: .*\.(window|process|processWith|deduplicate|(interval|window|table)Join) is not a function$/s;

/** Words an error for the job's author: the cause, their own line, the step and the record, and nothing of ours. */
export function describeFailure(error: unknown, placesOf: PlaceFinder = () => []): ErrorData {
  const failure = error instanceof StepFailure ? error : undefined;
  const cause = failure ? failure.cause : error;
  const known = isMillraceError(cause) ? cause : undefined;

  const headline = known || !(cause instanceof Error) ? messageOf(cause) : `${cause.name}: ${messageOf(cause)}`;
  const lines = [String(headline).slice(0, MAX_MESSAGE)];
  const inner = !known && cause instanceof Error ? cause.cause : undefined;
  if (inner !== undefined) lines.push(`  caused by: ${messageOf(inner).slice(0, 300)}`);

  const thrownAt = placesOf(cause).slice(0, known ? 1 : SHOWN_FRAMES);
  const places = thrownAt.length > 0 ? thrownAt : placesOf(failure?.step.site).slice(0, 1);
  for (const [index, { file, line, column, text }] of places.entries()) {
    lines.push(`  at ${file}:${line}:${column}`);
    if (index === 0 && text) lines.push(`    ${text.trim().slice(0, 160)}`);
  }
  if (failure) {
    const { step, subject, origin } = failure;
    lines.push(`  in ${step.label}`);
    if (subject) lines.push("record" in subject ? `  record: ${show(subject.record)}` : `  key: ${show(subject.key)}`);
    if (origin) lines.push(`  read from ${origin}`);
  }

  const outage = failure?.step.external && [cause, inner].some((each) => OUTAGE.test(codeOf(each) ?? ""));
  const retry: Retry = known?.retry ?? (outage ? "always" : "limited");
  const correction =
    !failure && UNKEYED.test(lines[0])
      ? "That step needs a keyed stream: put keyBy(…) right before it."
      : "Correct the job's code, or handle this case in it.";
  const fix = known ? known.fix : outage ? "The job goes on once that works again." : correction;
  const code = known?.code ?? (outage ? "SERVICE_UNAVAILABLE" : "USER_CODE");
  const data = { code, message: lines.join("\n"), fix, retry };
  // Any message may quote a record, so only those that are known not to are left without a summary.
  const isOurs = known !== undefined && known.summary === undefined && thrownAt.length === 0 && !failure?.subject;
  if (isOurs && (retry === "always" || (!failure && OF_THE_SETUP.test(code))))
    return failure ? { ...data, summary: summarise(known.message, places[0], failure) } : data;
  return { ...data, summary: summarise(kindOf(known, cause, inner), places[0], failure) };
}

function summarise(headline: string, place: SourcePlace | undefined, failure: StepFailure | undefined): string {
  const where = [
    place && `at ${place.file}:${place.line}:${place.column}`,
    failure && `in ${failure.step.label}`,
    failure?.origin && `read from ${withoutKey(failure.origin)}`,
  ].filter(Boolean);
  return where.length === 0 ? headline : `${headline.replace(/\.$/, "")}, ${where.join(", ")}`;
}

/** The kind of an error, such as `TypeError`, or `Error (ECONNREFUSED)`. */
function kindOf(known: MillraceError | undefined, cause: unknown, inner: unknown): string {
  if (known) return known.summary ?? known.code;
  const name = cause instanceof Error && /^[a-z]*(Error|Exception)$/i.test(cause.name) ? cause.name : "Error";
  const systemCode = [cause, inner].map(codeOf).find((code) => /^E[A-Z_]+$/.test(code ?? ""));
  return systemCode ? `${name} (${systemCode})` : name;
}
