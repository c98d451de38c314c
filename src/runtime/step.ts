// Ties an error to the step and the record that caused it.
import { MillraceError } from "../base/errors.ts";
import { show } from "../base/show.ts";
import { NotPlainData } from "./codec/kinds.ts";

/** A step of a job, as errors name it. */
export interface Step {
  /** The step's label, such as `map#2` or `window "daily"`. */
  label: string;
  /** An error whose stack leads to the line that added the step. */
  site?: Error;
  /** A source or sink: its errors may be those of an outside service. */
  external?: boolean;
}

/** Whatever went wrong inside a step, with what the runtime knows of where. */
export class StepFailure extends Error {
  readonly step: Step;
  /** The record, or the key of a timer. */
  readonly subject: { record: unknown } | { key: unknown } | undefined;
  /** Where the source read the record. */
  origin: string | undefined;

  constructor(step: Step, cause: unknown, subject?: StepFailure["subject"]) {
    super(`${step.label} failed`, { cause });
    this.step = step;
    this.subject = subject;
  }
}

/** Wraps an error with its step. A failure from further down the chain passes as it is. */
export function failureIn(step: Step, cause: unknown, subject?: StepFailure["subject"]): StepFailure {
  return cause instanceof StepFailure ? cause : new StepFailure(step, cause, subject);
}

/** A table's row is located by its key, which is shown as an object. Process logs get the place without it. */
export function withoutKey(origin: string): string {
  return origin.replace(/( at)? ?\{.*/s, "");
}

export function notPlainData(error: NotPlainData, whole: string): MillraceError {
  return new MillraceError("NOT_PLAIN_DATA", {
    message: `${error.field ? `Field "${error.field}" of ${whole}` : whole[0].toUpperCase() + whole.slice(1)} is ${error.message}, which cannot be copied, sent or stored.`,
    fix: "Use plain objects, arrays, primitives, Date, Map, Set and Uint8Array.",
  });
}

/** Words the error of a value that is not plain data. Any other error passes as it is. */
export function explainUnstorable(error: unknown, whole: string): unknown {
  return error instanceof NotPlainData ? notPlainData(error, whole) : error;
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === "function";
}

export function asyncCallback(what: string, promise?: PromiseLike<unknown>): MillraceError {
  // The promise's rejection would otherwise hide this error behind an unhandled one.
  promise?.then(undefined, () => {});
  return new MillraceError("ASYNC_CALLBACK", {
    message: `${what} is async, but must return its result at once.`,
    fix: "Remove async and await. Slow work belongs in mapAsync, a source or a sink.",
  });
}

/** Checks what `flatMap` or a handler returned, when that is not an array. */
export function asIterable(outputs: unknown): Iterable<unknown> {
  if (isThenable(outputs)) throw asyncCallback("The callback", outputs);
  if (typeof outputs === "object" && outputs !== null && Symbol.iterator in outputs)
    return outputs as Iterable<unknown>;
  throw new MillraceError("BAD_OUTPUT", {
    message: `The callback returned ${show(outputs)}, not an array of outputs.`,
    fix: "Return [output] for one output, and nothing for none.",
  });
}
