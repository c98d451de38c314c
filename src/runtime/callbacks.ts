// Checks the callbacks and values that a job's author gives to a step.
import { type Duration, toMs } from "../base/duration.ts";
import { badArgument } from "../base/errors.ts";
import { show } from "../base/show.ts";
import { copyValue } from "./codec/copy.ts";
import { asyncCallback, isThenable } from "./step.ts";

export { toEventTime } from "./event-time.ts";

/**
 * Makes a callback that returns a promise a type error. `any`, `never` and a generic helper's type parameter pass.
 * A plain conditional type would refuse the last, as it stays unresolved. Here the compiler falls back on the keys'
 * constraint, which leaves out an `any` branch and so is `never`.
 */
export type NotAsync<Result> = Record<AnyIfPromise<Result>, "This callback must not be async.">;
// biome-ignore lint/suspicious/noExplicitAny: no other type is left out of the constraint
type AnyIfPromise<Result> = 0 extends 1 & Result ? never : Result extends PromiseLike<unknown> ? any : never;

/** Refuses a callback that is no function, since jobs are not type-checked when they run. */
export function checkCallback<Callback>(what: string, callback: unknown): Callback {
  if (typeof callback !== "function")
    throw badArgument(`${what} is ${show(callback)}, not a function.`, "Pass a function.");
  if (/^Async(Generator)?Function$/.test(callback.constructor?.name)) throw asyncCallback(what);
  return callback as Callback;
}

/** A copy of a record that the job's author still holds, as later steps may change it. */
export function ownCopy<T>(record: T): T {
  return copyValue(record, false) as T;
}

export function plainResult<T>(result: T, what: string): T {
  if (isThenable(result)) throw asyncCallback(what, result);
  return result;
}

export function positiveMs(duration: Duration, what: string): number {
  const ms = toMs(duration, what);
  if (Number.isInteger(ms) && ms > 0) return ms;
  throw badArgument(`${what} is ${ms} ms.`, "Give a whole number of milliseconds above zero.");
}

export function wholeNumber(value: number, least: number, what: string): number {
  if (Number.isSafeInteger(value) && value >= least) return value;
  throw badArgument(`${what} is ${show(value)}.`, `Give a whole number of ${least} or more.`);
}

export function oneOf<T>(value: T, allowed: readonly T[], what: string): T {
  if (allowed.includes(value)) return value;
  throw badArgument(`${what} is ${show(value)}.`, `Give ${allowed.map((each) => JSON.stringify(each)).join(" or ")}.`);
}
